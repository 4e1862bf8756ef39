// The prefetch of a managed block at the first launch that names it.
#include <csignal>
#include <cstring>

#include "tests/scenarios/scenario.h"

namespace {

constexpr std::size_t kBytes = 16 * kMiB;

long prefetched_mib() { return sim_calls("prefetched MiB"); }
long looks() { return sim_calls("cuFuncGetParamInfo") + sim_calls("cuKernelGetParamInfo"); }

CUdeviceptr new_block(std::size_t bytes = kBytes) { return allocate(bytes, Memory::managed); }

// Has the process run long enough to afford the scenario's prefetches.
struct Launcher {
  Launcher() { sleep_ms(200); }

  // The kernel uses `bytes` from the address on.
  void launch(CUdeviceptr address, std::size_t bytes = 8) const {
    OK(kernels.toggle(stream, address, bytes, 1));
  }
  long prefetched_by_launch(CUdeviceptr address, std::size_t bytes = 8) const {
    const long before = prefetched_mib();
    launch(address, bytes);
    OK(cuStreamSynchronize(stream));
    return prefetched_mib() - before;
  }

  Kernels kernels;
  CUstream stream = create_stream();
};

// Far more than a young process can afford to move back.
CUdeviceptr large_filled_block() {
  const CUdeviceptr block = new_block(512 * kMiB);
  std::memset(pointer_to(block), 1, 512 * kMiB);
  return block;
}

}  // namespace

SCENARIO(a_new_block_is_prefetched_once) {
  const Launcher launcher;
  const std::array blocks{new_block(), new_block()};
  std::memset(pointer_to(blocks[1]), 1, kBytes);
  for (const CUdeviceptr block : blocks) {
    EXPECT_EQ(launcher.prefetched_by_launch(block + kMiB), 16);
    EXPECT_EQ(launcher.prefetched_by_launch(block), 0);
  }
  const long before = looks();
  launcher.launch(blocks[0]);
  EXPECT_EQ(looks(), before);
}

SCENARIO(nothing_is_prefetched) { EXPECT_EQ(Launcher().prefetched_by_launch(new_block()), 0); }

SCENARIO(every_form_of_launch_prefetches) {
  const Launcher launcher;
  OK(launcher.kernels.toggle_packed(nullptr, {new_block(), 8, 1}));
  EXPECT_EQ(prefetched_mib(), 16);

  std::array<std::uint64_t, 3> values{new_block(), 8, 1};
  std::array<void*, 3> parameters{values.data(), &values[1], &values[2]};
  const CUlaunchConfig shape{1, 1, 64, 256, 1, 1, 0, nullptr, nullptr, 0};
  OK(cuLaunchKernelEx(&shape, load_kernel("toggle"), parameters.data(), nullptr));
  EXPECT_EQ(prefetched_mib(), 32);
}

SCENARIO(a_reused_block_is_not_prefetched) {
  const Launcher launcher;
  begin_managed_pooling();
  for (const long expected : {16, 0, 0}) {
    const CUdeviceptr block = new_block();
    EXPECT_EQ(launcher.prefetched_by_launch(block, kBytes), expected);
    OK(cuMemFree(block));
  }
}

SCENARIO(blocks_that_the_program_places_are_left_alone) {
  const Launcher launcher;
  const std::array blocks{new_block(), new_block(), new_block()};
  OK(cuMemAdvise(blocks[0] + kMiB, kMiB, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, location_of(CU_DEVICE_CPU)));
  OK(cuMemPrefetchAsync(blocks[1], kMiB, location_of(CU_DEVICE_CPU), 0, launcher.stream));
  OK(cuStreamAttachMemAsync(launcher.stream, blocks[2], 0, CU_MEM_ATTACH_SINGLE));
  CUdeviceptr attached_to_host = 0;
  OK(cuMemAllocManaged(&attached_to_host, kBytes, CU_MEM_ATTACH_HOST));
  for (const CUdeviceptr block : {blocks[0], blocks[1], blocks[2], attached_to_host, new_block(kMiB)})
    EXPECT_EQ(launcher.prefetched_by_launch(block), 0);
}

SCENARIO(a_block_that_would_crowd_the_card_is_left_alone) {
  const Launcher launcher;
  const CUdeviceptr block = new_block();
  allocate(reported_free() - kBytes);
  EXPECT_EQ(launcher.prefetched_by_launch(block), 0);
}

SCENARIO(a_block_that_other_contexts_can_reach_is_left_alone) {
  const Launcher launcher;
  const CUdeviceptr block = new_block();
  create_context(1);
  OK(cuCtxPopCurrent(nullptr));
  EXPECT_EQ(launcher.prefetched_by_launch(block), 0);
}

SCENARIO(a_narrow_launch_leaves_the_block_to_a_wide_one) {
  const Launcher launcher;
  const CUdeviceptr block = new_block(64 * kMiB);
  launcher.kernels.verify(launcher.stream, block, 1, 0, SharedWord().address());
  EXPECT_EQ(prefetched_mib(), 0);
  EXPECT_EQ(launcher.prefetched_by_launch(block), 64);
}

SCENARIO(a_kernel_that_uses_one_page_moves_only_what_the_budget_covers) {
  const Launcher launcher;
  const auto start = std::chrono::steady_clock::now();
  const long moved = launcher.prefetched_by_launch(large_filled_block());
  // A millisecond of running pays for less than half a MiB. The second is for the start of the process.
  EXPECT(moved > 0 && moved < (std::chrono::steady_clock::now() - start + 1s) / 2ms);
}

SCENARIO(a_kernel_that_goes_on_is_followed) {
  const Launcher launcher;
  const CUdeviceptr block = large_filled_block();
  launcher.launch(block, 512 * kMiB);
  // On a slow machine, the budget covers the whole block.
  EXPECT(sim_calls("cuMemPrefetchAsync_v2") > 1 || prefetched_mib() == 512);
}

SCENARIO(launches_stop_looking_for_a_block_that_none_names) {
  const Launcher launcher;
  new_block();
  const CUdeviceptr other = allocate(kKiB);
  for (int launch = 0; launch < 1000; ++launch) launcher.launch(other);
  const long before = looks();
  EXPECT(before != 0);
  launcher.launch(other);
  EXPECT_EQ(looks(), before);
}

SCENARIO(later_blocks_do_not_prolong_the_search_for_an_earlier_one) {
  const Launcher launcher;
  new_block();
  const CUdeviceptr other = allocate(kKiB);
  for (int launch = 0; launch < 999; ++launch) launcher.launch(other);
  launcher.launch(new_block());
  const long before = looks();
  launcher.launch(other);
  EXPECT_EQ(looks(), before);
}

SCENARIO(an_exit_in_a_launch_holds_up_no_other_launch) {
  static const Launcher launcher;
  static const CUdeviceptr block = new_block();
  OK(std::atexit([] { std::thread([] { use_primary_context(), launcher.launch(block); }).join(); }));
  std::signal(SIGUSR1, [](int) { std::exit(0); });
  sim_raise_in("mincore", SIGUSR1);
  launcher.launch(block);
  std::abort();
}

SCENARIO(an_exit_in_a_launch_holds_up_no_attachment) {
  static const Launcher launcher;
  static const CUdeviceptr block = new_block();
  static CUstream stream = create_stream();
  OK(std::atexit([] {
    std::thread(in_thread([] { OK(cuStreamAttachMemAsync(stream, block, 0, CU_MEM_ATTACH_SINGLE)); })).join();
  }));
  std::signal(SIGUSR1, [](int) { std::exit(0); });
  sim_raise_in("mincore", SIGUSR1);
  launcher.launch(block);
  std::abort();
}

SCENARIO(a_reset_ends_the_wait_for_a_launch) {
  new_block();
  OK(cuDevicePrimaryCtxReset(0));
  use_primary_context();
  const Launcher launcher;
  launcher.launch(allocate(kKiB));
  EXPECT_EQ(looks(), 0);
  EXPECT_EQ(launcher.prefetched_by_launch(new_block()), 16);
}
