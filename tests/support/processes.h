// This process's memory, and this program again as another process.
#pragma once

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/support/gpu.h"

// Pinned memory is always resident, and no driver call counts it.
inline std::size_t resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmRSS:") {
  }
  std::size_t kib = 0;
  EXPECT(status >> kib);
  return kib * kKiB;
}

enum class Preload : std::uint8_t { inherited, none };

struct ChildProcess {
  pid_t id = 0;
  int input = -1;  // The pipes to its standard input and from its standard output.
  int output = -1;
};

inline ChildProcess start_this_program(const char* argument, Preload preload) {
  std::array<int, 2> input{};
  std::array<int, 2> output{};
  OK(pipe2(input.data(), O_CLOEXEC));
  OK(pipe2(output.data(), O_CLOEXEC));
  const pid_t child = fork();
  EXPECT(child >= 0);
  if (child == 0) {
    // Even a stopped child must not outlive its parent and keep its memory.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(input[0], STDIN_FILENO);
    dup2(output[1], STDOUT_FILENO);
    if (preload == Preload::none) unsetenv("LD_PRELOAD");
    execl("/proc/self/exe", program_invocation_short_name, argument, nullptr);
    _exit(1);
  }
  close(input[0]);
  close(output[1]);
  return {child, input[1], output[0]};
}
