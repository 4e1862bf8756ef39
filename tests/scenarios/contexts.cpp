// Several contexts, devices and NUMA nodes.
#include <poll.h>
#include <filesystem>
#include "tests/scenarios/scenario.h"

namespace {
thread_local unsigned pretended_node = 0;
}

// The library finds this before libc's.
extern "C" int getcpu(unsigned* core, unsigned* node) noexcept {
  *core = 0;
  *node = pretended_node;
  return 0;
}

SCENARIO(pinned_reuse_respects_node_and_flags) {
  constexpr std::size_t kPinnedSegment = 8 * kMiB;
  const CUdeviceptr first = allocate(kPinnedSegment, Memory::pinned);
  pretended_node = 1;
  OK(release(first, Memory::pinned));
  EXPECT(allocate(kPinnedSegment, Memory::pinned) != first);
  pretended_node = 0;
  void* combined = nullptr;
  OK(cuMemHostAlloc(&combined, kPinnedSegment, CU_MEMHOSTALLOC_WRITECOMBINED));
  EXPECT(address_of(combined) != first);
  EXPECT_EQ(allocate(kPinnedSegment, Memory::pinned), first);
}

SCENARIO(devices_and_contexts_keep_apart) {
  const CUdeviceptr on_first = allocate(kMiB);
  OK(cuMemFree(on_first));
  use_primary_context(1);
  EXPECT(allocate(kMiB) != on_first);
  EXPECT_EQ(sim_used(1), 2 * kMiB);
  for (int round = 0; round < 50; ++round) {
    CUcontext context = create_context(0);
    EXPECT(allocate(kMiB) != on_first);
    OK(cuCtxDestroy(context));
  }
}

SCENARIO(reset_forgets_memory) {
  for (int round = 0; round < 3; ++round) {
    allocate(3 * kMiB);
    cache(kKiB);
    cache(kKiB, Memory::pinned);
    OK(cuDevicePrimaryCtxReset(0));
    use_primary_context();
  }
  EXPECT_EQ(real_frees(), kLayoutProbes);
}

SCENARIO(retain_and_release_beside_allocations) {
  in_threads(4, [](int number) {
    CUcontext context = nullptr;
    for (int round = 0; round < 300; ++round) {
      if (number != 0) cache(5 * kMiB);
      if (number == 0) OK(cuDevicePrimaryCtxRetain(&context, 0) + cuDevicePrimaryCtxRelease(0));
    }
  });
}

SCENARIO(free_waits_for_a_peer) {
  CUcontext owner = use_primary_context(0);
  cache(kMiB);
  const std::array blocks{allocate(kMiB), allocate(kMiB)};
  use_primary_context(1);
  const HeldStream peer;
  OK(cuCtxEnablePeerAccess(owner, 0));
  peer.kernels.delay(peer.stream, 50ms);
  OK(cuMemFree(blocks[0]));
  EXPECT(!peer.busy());
  OK(cuCtxDisablePeerAccess(owner));
  peer.hold();
  OK(cuMemFree(blocks[1]));
  peer.let_go();
}

// Any of these releases may be the last, and the next retain then starts afresh.
SCENARIO(early_threads_retain_work_and_release) {
  OK(cuInit(0));
  in_threads(4, [](int) {
    for (int round = 0; round < 300; ++round) {
      use_primary_context();
      const CUdeviceptr block = allocate(kKiB);
      OK(cuMemsetD8(block, 1, kKiB));
      OK(cuMemFree(block));
      OK(cuDevicePrimaryCtxRelease(0));
    }
  });
}

// The child exports a block of device 0, which the parent opens on device 1.
SCENARIO(free_waits_for_a_peer_that_an_import_made) {
  FILE* exporter = popen(
      ("exec " + std::filesystem::read_symlink("/proc/self/exe").string() + " export_a_block").c_str(), "r");
  CUipcMemHandle handle{};
  EXPECT_EQ(std::fread(&handle, sizeof(handle), 1, exporter), 1);
  cache(kMiB);
  const CUdeviceptr block = allocate(kMiB);
  use_primary_context(1);
  const HeldStream peer;
  CUdeviceptr imported = 0;
  OK(cuIpcOpenMemHandle(&imported, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
  pclose(exporter);
  peer.kernels.delay(peer.stream, 50ms);
  OK(cuMemFree(block));
  EXPECT(!peer.busy());
}

// Stays until no one reads its output.
SCENARIO(export_a_block) {
  CUipcMemHandle handle{};
  OK(cuIpcGetMemHandle(&handle, allocate(4 * kMiB)));
  EXPECT_EQ(write(STDOUT_FILENO, &handle, sizeof(handle)), sizeof(handle));
  pollfd output{STDOUT_FILENO, 0, 0};
  poll(&output, 1, -1);
  std::_Exit(0);
}
