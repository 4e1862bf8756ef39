#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "tests/conformance/observe.h"

namespace {

std::string to_letters(const CUipcMemHandle& handle) {
  std::string letters;
  for (const char byte : handle.reserved) {
    letters += static_cast<char>('a' + (static_cast<unsigned char>(byte) >> 4));
    letters += static_cast<char>('a' + (byte & 15));
  }
  return letters;
}

CUipcMemHandle from_letters(const char* letters) {
  CUipcMemHandle handle{};
  for (char& byte : handle.reserved) {
    byte = static_cast<char>((letters[0] - 'a') << 4 | (letters[1] - 'a'));
    letters += 2;
  }
  return handle;
}

void run_importer(std::vector<std::string> arguments, bool preloaded) {
  arguments.insert(arguments.begin(), {"conformance", "import"});
  std::vector<char*> pointers(arguments.size() + 1);
  std::ranges::transform(arguments, pointers.begin(), [](std::string& argument) { return argument.data(); });
  if (fork() == 0) {
    if (!preloaded) unsetenv("LD_PRELOAD");
    execv("/proc/self/exe", pointers.data());
    _exit(1);
  }
  int status = 0;
  wait(&status);
  observe("importer ended", status);
}

void observe_dma_buf() {
  allocate(4 * kMiB);
  const CUdeviceptr block = allocate(4 * kMiB);
  const CUdeviceptr freed = allocate(4 * kMiB);
  const auto export_range = [](CUdeviceptr address, std::size_t size) {
    int descriptor = -1;
    const CUresult result =
        cuMemGetHandleForAddressRange(&descriptor, address, size, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    if (result == CUDA_SUCCESS) close(descriptor);
    return result;
  };
  observe("dma-buf of a block, and of a part", export_range(block, 4 * kMiB),
          export_range(block + kMiB, kMiB));
  OK(cuMemFree(freed));
  observe("dma-buf of a freed block", export_range(freed, 4 * kMiB));
}

}  // namespace

// Reports each block's size and contents, and answers by adding one to its first byte.
int import_blocks(int count, char** handles) {
  std::vector<CUdeviceptr> blocks(static_cast<std::size_t>(count));
  for (CUdeviceptr& block : blocks)
    OK(cuIpcOpenMemHandle(&block, from_letters(*handles++), CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  for (const CUdeviceptr block : blocks) {
    CUdeviceptr base = 0;
    std::size_t size = 0;
    OK(cuMemGetAddressRange(&base, &size, block));
    std::vector<unsigned char> bytes(size);
    OK(cuMemcpyDtoH(bytes.data(), block, size));
    observe("imported", base == block, size, int{bytes[0]}, int{bytes.back()},
            std::ranges::count(bytes, bytes.back()));
    ++bytes[0];
    OK(cuMemcpyHtoD(block, bytes.data(), 1));
    OK(cuCtxSynchronize());
    OK(cuIpcCloseMemHandle(block));
  }
  return 0;
}

void observe_sharing() {
  std::vector<CUdeviceptr> blocks;
  std::vector<std::string> handles;
  CUipcMemHandle handle{};
  for (const std::size_t bytes : {1000UL, 5000UL, 1000UL, 3 * kMiB, 3 * kMiB + 4, 2 * kMiB, 40 * kMiB}) {
    blocks.push_back(allocate(bytes));
    OK(cuMemsetD8(blocks.back(), static_cast<unsigned char>(10 * blocks.size()), bytes));
    OK(cuIpcGetMemHandle(&handle, blocks.back()));
    handles.push_back(to_letters(handle));
    OK(cuIpcGetMemHandle(&handle, blocks.back() + 100));
    observe("an interior pointer exports its block", to_letters(handle) == handles.back());
  }
  OK(cuCtxSynchronize());
  run_importer(handles, false);
  run_importer(handles, true);
  for (const CUdeviceptr block : blocks) {
    unsigned char first = 0;
    OK(cuMemcpyDtoH(&first, block, 1));
    observe("the importers' answer", int{first});
  }
  CUdeviceptr opened = 0;
  observe("import of one's own handle",
          cuIpcOpenMemHandle(&opened, from_letters(handles[1].c_str()), CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  observe("close of a block that was not imported", cuIpcCloseMemHandle(blocks[3]));
  observe("export into null", cuIpcGetMemHandle(nullptr, blocks[0]));
  observe("export of pinned memory", cuIpcGetMemHandle(&handle, allocate(4 * kKiB, Memory::pinned)));
  OK(cuMemFree(blocks[4]));
  observe("export of a freed block", cuIpcGetMemHandle(&handle, blocks[4]));
  OK(cuIpcGetMemHandle(&handle, allocate(3 * kMiB + 4)));
  observe("a new block has a new handle", to_letters(handle) != handles[4]);
  observe_dma_buf();
}
