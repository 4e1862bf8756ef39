// Clears that meet a kernel, an importer, a fork or another thread at the worst moment.
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/scenarios/scenario.h"

namespace {

constexpr unsigned char kOld = 0x5A;

// The simulated device's memory is the host's.
unsigned char last_byte_of(CUdeviceptr block, std::size_t size) {
  return static_cast<unsigned char>(pointer_to(block)[size - 1]);
}

void soil(CUdeviceptr block, std::size_t size) {
  OK(cuMemsetD8(block, kOld, size));
  OK(cuCtxSynchronize());
}

// On a card of 1 GiB, these blocks use up the stranding allowance. Gives one of the driver's, whose page
// stays in use.
CUdeviceptr direct_device_block() {
  for (int count = 0; count < 300; ++count) allocate(kMiB);
  allocate(kMiB);
  return allocate(kMiB);
}

void expect_zero_when_reused(CUdeviceptr place, std::size_t size, Memory kind = Memory::device) {
  eventually([&] { return last_byte_of(place, size) == 0 || allocate(size, kind) == place; });
  EXPECT_EQ(last_byte_of(place, size), 0);
}

void fill_the_card_with(std::size_t size) {
  for (CUdeviceptr filler = 0; cuMemAlloc(&filler, size) == CUDA_SUCCESS;) {
  }
}

// Has the clear of the place of this direct block get stuck for a while.
void pass_over(CUdeviceptr block) {
  const HeldStream held;
  soil(block, kMiB);
  CUipcMemHandle handle{};
  OK(cuIpcGetMemHandle(&handle, block));
  OK(cuMemFree(block));
  held.hold_every_stream();
  const CUdeviceptr next = allocate(kMiB);
  EXPECT(held.busy());
  EXPECT(next != block);
  EXPECT_EQ(last_byte_of(next, kMiB), 0);
  held.let_go();
  OK(cuCtxSynchronize());
  EXPECT_EQ(last_byte_of(block, kMiB), 0);
}

CUdeviceptr look_up(CUdeviceptr block) {
  unsigned type = 0;
  OK(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, block));
  return block;
}

bool is_allocated(CUdeviceptr block) {
  std::size_t size = 0;
  return cuMemGetAddressRange(nullptr, &size, block) == CUDA_SUCCESS;
}

std::atomic<bool> is_paused = false;
std::atomic<bool> may_go_on = false;

// Runs `beside` on another thread while `call` stands at the start of the driver's function `symbol`.
template <typename Call, typename Beside>
void interleave(const char* symbol, Call call, Beside beside) {
  std::signal(SIGUSR1, [](int) {
    for (is_paused = true; !may_go_on;) {
    }
  });
  std::thread other = in_thread([&] {
    eventually([] { return is_paused.load(); });
    beside();
    may_go_on = true;
  });
  sim_raise_in(symbol, SIGUSR1);
  call();
  other.join();
}

}  // namespace

SCENARIO(a_direct_blocks_free_on_a_stream_waits_for_no_kernel) {
  const HeldStream held;
  CUstream stream = create_stream();
  const CUdeviceptr block = direct_device_block();
  soil(block, kMiB);
  held.kernels.hog(held.stream, held.flag.address());
  const long memsets = sim_own_calls("cuMemsetD8Async");
  OK(cuMemFreeAsync(block, stream));
  EXPECT_EQ(sim_own_calls("cuMemsetD8Async"), memsets);
  OK(cuStreamSynchronize(stream));
  EXPECT(held.busy());
  held.let_go();
  expect_zero_when_reused(block, kMiB);
}

SCENARIO(an_exported_direct_block_is_cleared_only_for_its_next_owners) {
  const CUdeviceptr block = direct_device_block();
  soil(block, kMiB);
  CUipcMemHandle handle{};
  OK(cuIpcGetMemHandle(&handle, block));
  const long frees = sim_own_calls("cuMemFree_v2");
  OK(cuMemFree(block));
  EXPECT_EQ(sim_own_calls("cuMemFree_v2"), frees + 1);
  EXPECT_EQ(last_byte_of(block, kMiB), kOld);
  expect_zero_when_reused(block, kMiB);
}

SCENARIO(an_importer_keeps_a_small_block_whatever_fits_there) {
  allocate(4);
  const CUdeviceptr block = allocate(64 * kKiB);
  allocate(4);
  soil(block, 64 * kKiB);
  CUipcMemHandle handle{};
  OK(cuIpcGetMemHandle(&handle, block));
  OK(cuMemFree(block));
  for (const std::size_t size : {kKiB, 63 * kKiB}) OK(cuMemFree(look_up(allocate(size))));
  for (const std::size_t size : {kKiB, 63 * kKiB}) allocate(size);
  for (const std::size_t size : {1UL, 64 * kKiB}) EXPECT_EQ(last_byte_of(block, size), kOld);
}

// The driver gives the last block the place of `scratch`, which here lies beside dirty temporaries.
SCENARIO(an_importer_keeps_a_small_block_that_the_driver_would_not_reuse) {
  allocate(4);
  OK(cuMemFree(look_up(allocate(64 * kKiB))));
  const CUdeviceptr block = allocate(64 * kKiB);
  allocate(4);
  for (int count = 0; count < 3; ++count) cache(kMiB);
  const CUdeviceptr scratch = allocate(kKiB);
  allocate(4);
  soil(block, 64 * kKiB);
  CUipcMemHandle handle{};
  OK(cuIpcGetMemHandle(&handle, block));
  for (const CUdeviceptr freed : {scratch, block}) OK(cuMemFree(freed));
  allocate(kKiB);
  EXPECT_EQ(last_byte_of(block, 1), kOld);
}

SCENARIO(an_allocation_passes_over_old_bytes_whose_clear_is_stuck) {
  const CUdeviceptr block = direct_device_block();
  pass_over(block);
  eventually([&] { return !is_allocated(block); });
}

// With SIM_NO_POOLS.
SCENARIO(a_place_that_was_passed_over_goes_back_in_a_free) {
  const CUdeviceptr block = direct_device_block();
  const std::array later{allocate(kMiB), allocate(kMiB)};
  pass_over(block);
  EXPECT(is_allocated(block));
  OK(cuMemFree(later[1]));
  EXPECT(!is_allocated(block));
}

// With SIM_NO_POOLS. The free of the place that was passed over must not wait for a kernel that starts just
// before it.
SCENARIO(a_place_goes_back_with_launches_held) {
  const HeldStream held;
  pass_over(direct_device_block());
  std::thread launcher;
  const auto run_out = [] {
    CUdeviceptr block = 0;
    EXPECT_EQ(cuMemAlloc(&block, 900 * kMiB), CUDA_ERROR_OUT_OF_MEMORY);
  };
  interleave("cuMemFree_v2", run_out, [&] {
    launcher = in_thread([&] { held.hold(); });
    sleep_ms(100);
  });
  launcher.join();
  EXPECT(held.busy());
  held.let_go();
}

SCENARIO(new_places_need_no_clear) {
  const HeldStream held;
  for (int count = 0; count < 2; ++count) allocate(kMiB);
  std::size_t free = 0;
  std::size_t total = 0;
  OK(cuMemGetInfo(&free, &total));
  held.hold_every_stream();
  for (std::size_t count = 0; count < free / kMiB; ++count) allocate(kMiB);
  EXPECT(held.busy());
  held.let_go();
}

SCENARIO(a_signal_handler_allocates_inside_a_clear) {
  keep_cached(8 * kMiB);
  const CUdeviceptr block = allocate(8 * kMiB);
  static std::array<CUdeviceptr, 900> from_handler{};
  std::signal(SIGUSR1, [](int) {
    for (CUdeviceptr& each : from_handler) each = allocate(kMiB);
  });
  sim_raise_in("cuMemsetD8Async", SIGUSR1);
  OK(cuMemFree(block));
  EXPECT(sim_used(0) >= from_handler.size() * kMiB);
  for (const CUdeviceptr each : from_handler) {
    std::uint64_t first_word = 1;
    OK(cuMemcpyDtoH(&first_word, each, sizeof(first_word)));
    EXPECT_EQ(first_word, 0);
    OK(cuMemFree(each));
  }
}

// With CUDA_DEVICE_MAX_CONNECTIONS=1, where the program's upload holds up cupool's.
SCENARIO(running_out_gives_up_on_a_stuck_clear) {
  const HeldStream held;
  CUstream stream = create_stream();
  const CUdeviceptr source = allocate(kMiB, Memory::pinned);
  const CUdeviceptr target = allocate(8 * kMiB);
  const CUdeviceptr hole = allocate(32 * kKiB);
  CUipcMemHandle handle{};
  OK(cuIpcGetMemHandle(&handle, allocate(512)));
  const CUdeviceptr large = allocate(64 * kMiB);
  for (const std::size_t size : {64 * kMiB, 2 * kMiB, 32 * kKiB}) fill_the_card_with(size);
  OK(cuMemFree(hole));
  held.hold();
  OK(cuMemcpyHtoDAsync(target, pointer_to(source), kMiB, held.stream));
  fill_the_card_with(32 * kKiB);
  OK(cuMemFreeAsync(large, stream));
  OK(cuStreamSynchronize(stream));
  fill_the_card_with(32 * kMiB);
  EXPECT(held.busy());
  held.let_go();
}

SCENARIO(a_refused_free_on_a_stream_keeps_a_direct_blocks_bytes) {
  const CUdeviceptr block = direct_device_block();
  soil(block, kMiB);
  CUstream captured = create_stream();
  CUstream other = create_stream();
  OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT(cuMemFreeAsync(block, other) != CUDA_SUCCESS);
  CUgraph graph = nullptr;
  cuStreamEndCapture(captured, &graph);
  OK(cuCtxSynchronize());
  EXPECT_EQ(last_byte_of(block, kMiB), kOld);
}

// Managed blocks are the driver's until the first of them has been freed.
SCENARIO(a_second_thread_keeps_the_drivers_page_in_use) {
  const CUdeviceptr block = allocate(4 * kKiB, Memory::managed);
  soil(block, 4 * kKiB);
  interleave("cuMemFree_v2", [&] { OK(cuMemFree(block)); }, [] { allocate(4 * kKiB, Memory::managed); });
  // A query of the free memory that finds managed memory cached sends the next block to the driver.
  OK(cuMemFree(allocate(kMiB, Memory::managed)));
  std::size_t free = 0;
  std::size_t total = 0;
  OK(cuMemGetInfo(&free, &total));
  expect_zero_when_reused(block, 4 * kKiB, Memory::managed);
}

SCENARIO(a_refused_free_leaves_its_page_in_use) {
  std::array<CUdeviceptr, 3> blocks{};
  for (CUdeviceptr& block : blocks) block = allocate(4 * kKiB, Memory::managed);
  soil(blocks[1], 4 * kKiB);
  CUstream stream = create_stream();
  OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  EXPECT(cuMemFree(blocks[0]) != CUDA_SUCCESS);
  CUgraph graph = nullptr;
  cuStreamEndCapture(stream, &graph);
  OK(cuMemFree(blocks[0]));
  OK(cuMemFree(blocks[1]));
  EXPECT_EQ(last_byte_of(blocks[1], 4 * kKiB), 0);
}

SCENARIO(a_batch_spares_the_block_of_a_child_forked_meanwhile) {
  constexpr std::size_t kSize = 8 * kMiB;
  std::array<CUdeviceptr, 2> blocks{};
  for (int round = 0; round < 4; ++round) {
    for (const CUdeviceptr block : blocks) OK(release(block, Memory::pinned));
    for (CUdeviceptr& block : blocks) block = allocate(kSize, Memory::pinned);
  }
  // A second run makes the batch take another step.
  const CUdeviceptr small = allocate(4 * kKiB, Memory::pinned);
  allocate(4 * kKiB, Memory::pinned);
  OK(release(small, Memory::pinned));
  soil(blocks[1], kSize);
  std::array<int, 2> go{};
  OK(pipe(go.data()));
  pid_t child = 0;
  std::thread freeing;
  const auto fork_and_free = [&] {
    // The system call runs no fork handlers.
    child = static_cast<pid_t>(syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    if (char word = 0; child == 0)
      _exit(read(go[0], &word, 1) == 1 && last_byte_of(blocks[1], kSize) == kOld ? 0 : 1);
    // The end of this free waits for the batch.
    freeing = in_thread([&] { OK(release(blocks[1], Memory::pinned)); });
    sleep_ms(200);
  };
  interleave("cuMemsetD8Async", [&] { OK(release(blocks[0], Memory::pinned)); }, fork_and_free);
  freeing.join();
  OK(cuCtxSynchronize());
  EXPECT_EQ(write(go[1], "", 1), 1);
  int status = -1;
  waitpid(child, &status, 0);
  OK(status);
}

SCENARIO(a_capture_begins_while_a_run_of_frees_synchronizes) {
  const HeldStream held;
  CUstream captured = create_stream();
  std::array<CUdeviceptr, 40> blocks{};
  for (CUdeviceptr& block : blocks) block = allocate(512);
  // A later free would wait for the held kernel and could keep the capture from beginning, as without cupool.
  const auto free_until_paused = [&] {
    for (const CUdeviceptr block : blocks) {
      if (!is_paused) OK(cuMemFree(block));
    }
  };
  interleave("cuCtxSynchronize", free_until_paused, [&] {
    // The free stands still for longer than any wait of cupool's that gives up.
    std::thread timer([] {
      sleep_ms(300);
      may_go_on = true;
    });
    held.hold();
    OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_RELAXED));
    timer.join();
    sleep_ms(20);
    CUgraph graph = nullptr;
    OK(cuStreamEndCapture(captured, &graph));
    EXPECT(held.busy());
    held.let_go();
  });
}

// The only hole that fits lies among thousands of others, in a page that is cleared only on demand.
SCENARIO(a_full_card_is_cleared_beside_launches) {
  std::vector<CUdeviceptr> holes;
  CUdeviceptr kept = 0;
  for (int count = 0; count < 2000; ++count) {
    holes.push_back(allocate(count == 1000 ? 32 * kKiB : 512));
    kept = allocate(512);
  }
  CUipcMemHandle handle{};
  OK(cuIpcGetMemHandle(&handle, kept));
  for (const std::size_t size : {64 * kMiB, 2 * kMiB}) fill_the_card_with(size);
  for (const CUdeviceptr hole : holes) OK(cuMemFree(hole));
  CUstream stream = create_stream();
  std::atomic<bool> done = false;
  std::thread launcher = in_thread([&] {
    auto* kernel = reinterpret_cast<CUfunction>(pointer_to(kSimInstantKernel));
    while (!done) OK(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr));
  });
  sleep_ms(20);
  EXPECT_EQ(allocate(32 * kKiB), holes[1000]);
  done = true;
  launcher.join();
}
