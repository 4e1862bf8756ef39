// Forked children and the importer. Each is an interpreter too, and gets its operations over a socket.
#include <spawn.h>
#include <sys/socket.h>
#include <unistd.h>

#include <bit>

#include "tests/differential/interpreter/objects.h"

namespace {

// The importer is p0.
std::array<int, kNames> sockets;

// A handle travels as fields that each hold one of these numbers.
using HandleWords = std::array<std::uint64_t, sizeof(CUipcMemHandle) / sizeof(std::uint64_t)>;

std::array<int, 2> connected_sockets() {
  std::array<int, 2> ends{};
  OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()));
  return ends;
}

void send_line(int socket, const std::string& line) { send(socket, line.data(), line.size(), MSG_NOSIGNAL); }

// Empty once the other process has ended.
std::string receive_line(int socket) {
  // An operation with a handle is the longest.
  std::string line(kKiB, ' ');
  line.resize(static_cast<std::size_t>(std::max<ssize_t>(0, recv(socket, line.data(), line.size(), 0))));
  return line;
}

// Not by a fork, which would change what cupool does with pinned memory.
int start_importer() {
  const auto [ours, theirs] = connected_sockets();
  posix_spawn_file_actions_t actions;
  OK(posix_spawn_file_actions_init(&actions));
  OK(posix_spawn_file_actions_adddup2(&actions, theirs, STDIN_FILENO));
  std::string program = "/proc/self/exe";
  std::string argument = kImporterArgument;
  std::array<char*, 3> arguments{program.data(), argument.data(), nullptr};
  OK(posix_spawn(nullptr, program.c_str(), &actions, nullptr, arguments.data(), environ));
  posix_spawn_file_actions_destroy(&actions);
  close(theirs);
  return ours;
}

}  // namespace

std::string perform_elsewhere(const Operation& operation) {
  const int socket = sockets.at(operation.number("process"));
  send_line(socket, operation.text());
  const std::string answer = receive_line(socket);
  return answer.empty() ? "the process died" : answer;
}

void serve_operations(int socket) {
  for (std::string line; !(line = receive_line(socket)).empty();) {
    const Operation operation(line);
    const std::string answer = operation.perform();
    // The exporter has no way to wait for this process's streams.
    if (operation.has("stream")) OK(cuCtxSynchronize());
    send_line(socket, answer);
  }
  _exit(0);
}

VERB(fork) {
  const auto [ours, theirs] = connected_sockets();
  if (fork() == 0) {
    close(ours);
    serve_operations(theirs);
  }
  close(theirs);
  sockets.at(operation.number("child")) = ours;
  return "done";
}

VERB(export) {
  CUipcMemHandle handle{};
  if (const CUresult result = cuIpcGetMemHandle(&handle, block_of(operation).address); result != CUDA_SUCCESS)
    return words(result);
  if (sockets[0] == 0) sockets[0] = start_importer();
  Operation import("import block=" + operation.word("block"));
  std::size_t next = 0;
  for (const std::uint64_t word : std::bit_cast<HandleWords>(handle)) import.set(words(next++), words(word));
  return perform_elsewhere(import);
}

VERB(import) {
  HandleWords handle{};
  for (std::size_t at = 0; at < handle.size(); ++at) handle.at(at) = operation.number(words(at));
  Block& block = block_of(operation);
  CUdeviceptr base = 0;
  CUresult result = cuIpcOpenMemHandle(&block.address, std::bit_cast<CUipcMemHandle>(handle),
                                       CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  if (result == CUDA_SUCCESS) result = cuMemGetAddressRange(&base, &block.size, block.address);
  return words(result, base == block.address, block.size);
}

VERB(close) { return words(cuIpcCloseMemHandle(block_of(operation).address)); }
