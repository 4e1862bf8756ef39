// Blocks that reach the driver, or another process, by a way of their own.
#include <dlfcn.h>

#include <filesystem>

#include "tests/answers/answers.h"
#include "tests/support/unhooked.h"

namespace {

constexpr unsigned char kExported = 0x11;
constexpr unsigned char kPrivate = 0x22;

struct Export {
  CUipcMemHandle handle{};
  std::size_t size = 0;
  long long offset = 0;  // Where the importer looks for another block.
};

int run_importer(const Export& sent) {
  std::array<int, 2> ends{};
  OK(pipe(ends.data()));
  EXPECT_EQ(write(ends[1], &sent, sizeof(sent)), sizeof(sent));
  const pid_t child = fork();
  if (child == 0) {
    dup2(ends[0], STDIN_FILENO);
    unsetenv("LD_PRELOAD");
    execl("/proc/self/exe", "answers", kImporterArgument, nullptr);
    _exit(1);
  }
  for (const int end : ends) close(end);
  return status_of(child);
}

int export_block(CUdeviceptr block, std::size_t size, long long offset) {
  Export sent{.size = size, .offset = offset};
  OK(cuMemsetD8(block, kExported, size));
  OK(cuCtxSynchronize());
  OK(cuIpcGetMemHandle(&sent.handle, block));
  return run_importer(sent);
}

}  // namespace

int import_and_look_around() {
  Export sent;
  EXPECT_EQ(read(STDIN_FILENO, &sent, sizeof(sent)), sizeof(sent));
  const Kernels kernels;
  const SharedWord other_words;
  CUdeviceptr block = 0;
  std::size_t size = 0;
  OK(cuIpcOpenMemHandle(&block, sent.handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  OK(cuMemGetAddressRange(nullptr, &size, block));
  EXPECT_EQ(size, sent.size);
  EXPECT(holds_only(block, size, kExported));
  if (sent.offset == 0) return 0;
  constexpr std::size_t kWords = 16;
  kernels.verify(nullptr, block + static_cast<CUdeviceptr>(sent.offset), kWords, kPrivate * 0x01010101U,
                 other_words.address());
  // A fault shows as well that the other block is out of reach.
  return cuCtxSynchronize() != CUDA_SUCCESS || other_words.get() == kWords ? 0 : 1;
}

CASE(an_importer_reaches_no_other_large_block) {
  for (const std::size_t size : {4 * kMiB, 3 * kMiB + 4}) {
    // Memory that is cached could serve all three.
    for (int round = 0; round < 2; ++round) OK(cuMemFree(allocate(20 * kMiB)));
    const std::array blocks{allocate(size), allocate(size), allocate(size)};
    for (const CUdeviceptr block : blocks) OK(cuMemsetD8(block, kPrivate, size));
    OK(export_block(blocks[1], size, size == 4 * kMiB ? 4 << 20 : -(4 << 20)));
    for (const CUdeviceptr block : blocks) OK(cuMemFree(block));
  }
}

CASE(an_importer_gets_a_small_block_with_its_own_size) {
  allocate(1000);
  OK(export_block(allocate(5000), 5000, 0));
}

CASE(small_blocks_are_packed) {
  constexpr std::size_t kBlocks = 10'000;
  std::size_t before = 0;
  std::size_t after = 0;
  std::size_t total = 0;
  OK(cuMemGetInfo(&before, &total));
  for (std::size_t block = 0; block < kBlocks; ++block) allocate(4 * kKiB);
  OK(cuMemGetInfo(&after, &total));
  EXPECT(before - after <= kBlocks * 4 * kKiB + 4 * kMiB);
}

namespace {

using Free = CUresult(CUdeviceptr);

// The first block starts its segment, so the driver's own free of it would destroy the others.
template <typename FindFrees>
void expect_each_to_free_only_its_block(FindFrees find_frees) {
  std::array<CUdeviceptr, 8> blocks{};
  for (CUdeviceptr& block : blocks) block = allocate(kKiB);
  std::size_t next = 0;
  for (void* function : find_frees()) {
    EXPECT(function != nullptr);
    OK(reinterpret_cast<Free*>(function)(blocks.at(next++)));
  }
  OK(cuMemsetD8(blocks.back(), 4, kKiB));
  EXPECT(holds_only(blocks.back(), kKiB, 4));
  OK(cuMemFree(blocks.back()));
}

template <typename Open>
void free_from_a_deeply_bound_library(Open open) {
  expect_each_to_free_only_its_block([&] {
    const auto path = std::filesystem::read_symlink("/proc/self/exe").replace_filename("libdeeply_bound.so");
    void* library = open(path.c_str(), RTLD_NOW | RTLD_DEEPBIND);
    EXPECT(library != nullptr);
    return std::array{dlsym(library, "free_by_name"), dlsym(library, "free_by_look_up"),
                      dlsym(library, "free_by_resolver")};
  });
}

// As a language runtime with a foreign-function interface finds the loader's functions.
template <typename Function>
Function* from_libdl(const char* name) {
  return reinterpret_cast<Function*>(dlsym(dlopen("libdl.so.2", RTLD_LAZY), name));
}

}  // namespace

CASE(a_deeply_bound_library_frees_only_its_block) { free_from_a_deeply_bound_library(dlopen); }

CASE(a_deeply_bound_library_from_dlmopen_frees_only_its_block) {
  free_from_a_deeply_bound_library(
      [](const char* path, int flags) { return dlmopen(LM_ID_BASE, path, flags); });
}

CASE(a_deeply_bound_library_from_a_looked_up_dlopen_frees_only_its_block) {
  free_from_a_deeply_bound_library(from_libdl<decltype(dlopen)>("dlopen"));
}

CASE(a_free_from_a_looked_up_dlsym_frees_only_its_block) {
  void* driver = dlopen("libcuda.so.1", RTLD_LAZY);
  EXPECT(dlvsym(driver, "cuMemFree_v2", "libcuda.so.1") == nullptr);
  expect_each_to_free_only_its_block([&] {
    return std::array{libc_dlsym(driver, "cuMemFree_v2"),
                      from_libdl<decltype(dlsym)>("dlsym")(driver, "cuMemFree_v2")};
  });
}
