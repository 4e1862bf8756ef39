// Programs that read a new block without writing it first.
#include <random>

#include "tests/answers/answers.h"

namespace {

constexpr std::array kSizes{1UL, 4UL, kKiB, 100 * kKiB, kMiB, kMiB + 1, 4 * kMiB, 40 * kMiB};

// The driver gives old bytes in a page that another block has kept in use, and cupool does not.
bool is_preloaded() { return std::getenv("LD_PRELOAD") != nullptr; }

void check_and_soil(CUdeviceptr block, std::size_t size, CUstream stream = nullptr) {
  EXPECT(holds_only(block, size, 0, stream));
  OK(cuMemsetD8Async(block, 0xA5, size, stream));
}

// Managed blocks that the host uses too make cupool step aside now and then.
void use_blocks_at_random(unsigned seed, int steps, bool host_uses_managed) {
  struct Live {
    CUdeviceptr address;
    Memory kind;
  };
  std::mt19937 random(seed);
  CUstream stream = create_stream();
  std::vector<Live> live;
  for (int step = 0; step < steps; ++step) {
    if (live.size() > random() % 24) {
      std::swap(live[random() % live.size()], live.back());
      OK(release(live.back().address, live.back().kind));
      live.pop_back();
      continue;
    }
    const Memory kind = kEveryKind.at(random() % kEveryKind.size());
    const std::size_t size = 1 + random() % (std::size_t{2} << random() % 23);
    const CUdeviceptr block = allocate(size, kind);
    live.push_back({block, kind});
    const bool by_host =
        (kind == Memory::pinned || (kind == Memory::managed && host_uses_managed)) && random() % 2 == 0;
    const bool zero = by_host ? all_are(pointer_to(block), size, 0) : holds_only(block, size, 0, stream);
    if (!zero && (size >= 2 * kMiB || is_preloaded())) {
      std::fprintf(stderr, "seed %u, step %d: old bytes in %zu bytes of kind %d at %llx\n", seed, step, size,
                   static_cast<int>(kind), block);
      std::_Exit(1);
    }
    // Each side writes a part, so that managed pages end up on both.
    const std::size_t on_host = by_host ? random() % (size + 1) : 0;
    if (by_host) std::memset(pointer_to(block), 0x5A, on_host);
    if (on_host != size) OK(cuMemsetD8Async(block + on_host, 0xA5, size - on_host, stream));
  }
  OK(cuStreamSynchronize(stream));
}

CUdeviceptr allocate_on(CUstream stream, std::size_t size) {
  CUdeviceptr block = 0;
  OK(cuMemAllocAsync(&block, size, stream));
  return block;
}

}  // namespace

CASE(a_functions_only_temporary_is_zero) {
  for (const Memory kind : kEveryKind) {
    for (const std::size_t size : kSizes) {
      for (int call = 0; call < 5; ++call) {
        const CUdeviceptr block = allocate(size, kind);
        check_and_soil(block, size);
        OK(release(block, kind));
      }
    }
  }
}

// The blocks that stay fill their pages, so the temporary's page goes back at each free.
CASE(a_temporary_beside_full_pages_is_zero) {
  for (const Memory kind : kEveryKind) {
    for (int stays = 0; stays < 4; ++stays) allocate(kMiB, kind);
    for (int call = 0; call < 50; ++call) {
      const CUdeviceptr block = allocate(kMiB, kind);
      check_and_soil(block, kMiB);
      OK(cuCtxSynchronize());
      if (kind == Memory::managed) EXPECT(all_are(pointer_to(block), kMiB, 0xA5));
      OK(release(block, kind));
    }
  }
}

// Managed blocks are the driver's until the first is freed, and after a query that finds some cached.
CASE(a_block_of_over_half_a_page_is_zero_beside_a_small_one) {
  constexpr std::size_t kSize = 3 * kMiB / 2;
  const CUdeviceptr first = allocate(kSize, Memory::managed);
  allocate(4 * kKiB, Memory::managed);
  check_and_soil(first, kSize);
  OK(cuMemFree(first));
  OK(cuMemFree(allocate(4 * kKiB, Memory::managed)));
  std::size_t free = 0;
  std::size_t total = 0;
  OK(cuMemGetInfo(&free, &total));
  const CUdeviceptr second = allocate(kSize, Memory::managed);
  EXPECT_EQ(second, first);
  EXPECT_EQ(holds_only(second, kSize, 0), is_preloaded());
}

// The host's use leaves these blocks to the driver. The first block keeps the page in use for a while.
CASE(managed_blocks_that_end_on_the_host_are_zero) {
  constexpr std::size_t kSize = kMiB / 2;
  const auto check_and_fill = [] {
    const CUdeviceptr block = allocate(kSize, Memory::managed);
    EXPECT(!is_preloaded() || holds_only(block, kSize, 0));
    std::memset(pointer_to(block), 0x5A, kSize);
    return block;
  };
  for (int page = 0; page < 4; ++page) {
    const CUdeviceptr first = check_and_fill();
    for (int call = 0; call < 3; ++call) OK(cuMemFree(check_and_fill()));
    OK(cuMemFree(first));
  }
}

// Managed blocks are pooled only while there is one context. Bare, the middle block takes the old bytes.
CASE(a_managed_block_is_zero_as_a_second_context_comes_and_goes) {
  constexpr std::size_t kSize = 512;
  CUcontext second = create_context();
  OK(cuCtxPopCurrent(nullptr));
  allocate(kSize, Memory::managed);
  const CUdeviceptr soiled = allocate(kSize, Memory::managed);
  std::memset(pointer_to(soiled), 0x5A, kSize);
  OK(cuMemFree(soiled));
  OK(cuCtxDestroy(second));
  allocate(kSize, Memory::managed);
  create_context();
  OK(cuCtxPopCurrent(nullptr));
  EXPECT(holds_only(allocate(kSize, Memory::managed), kSize, 0));
}

CASE(small_temporaries_stay_zero_through_many_batches) {
  for (const Memory kind : kEveryKind) {
    for (int call = 0; call < 300; ++call) {
      const std::size_t size = call % 2 == 0 ? 20 * kKiB : 200 * kKiB;
      const CUdeviceptr block = allocate(size, kind);
      check_and_soil(block, size);
      OK(release(block, kind));
    }
  }
}

CASE(random_blocks_are_zero) {
  for (const bool host_uses_managed : {false, true}) use_blocks_at_random(23, 1500, host_uses_managed);
}

CASE(random_blocks_of_several_threads_are_zero) {
  std::vector<std::thread> threads;
  for (unsigned seed = 0; seed < 4; ++seed)
    threads.push_back(in_thread([seed] { use_blocks_at_random(seed, 500, true); }));
  for (std::thread& thread : threads) thread.join();
}

CASE(a_block_that_was_freed_on_a_stream_is_zero) {
  CUstream stream = create_stream();
  for (const std::size_t size : {4 * kMiB, 40 * kMiB}) {
    for (int call = 0; call < 5; ++call) {
      const CUdeviceptr block = allocate(size);
      check_and_soil(block, size, stream);
      OK(cuMemFreeAsync(block, stream));
      OK(cuStreamSynchronize(stream));
    }
  }
}

CASE(stream_ordered_blocks_are_zero_after_a_synchronization) {
  std::mt19937 random(23);
  const std::array streams{create_stream(), create_stream()};
  for (int step = 0; step < 60; ++step) {
    CUstream stream = streams.at(random() % 2);
    std::vector<CUdeviceptr> blocks(1 + random() % 3);
    for (CUdeviceptr& block : blocks) {
      const std::size_t size = kSizes.at(random() % kSizes.size());
      check_and_soil(block = allocate_on(stream, size), size, stream);
    }
    // An unrelated synchronization comes first, with the frees still to run.
    Kernels().delay(stream, 200us);
    for (const CUdeviceptr block : blocks) OK(cuMemFreeAsync(block, stream));
    if (random() % 2 == 0) OK(cuStreamSynchronize(streams.at(random() % 2)));
    OK(random() % 2 == 0 ? cuCtxSynchronize() : cuStreamSynchronize(stream));
  }
}

// The driver's allocation does not wait for its stream, so programs get away with this.
CASE(a_stream_ordered_block_keeps_what_another_stream_writes_early) {
  const Kernels kernels;
  CUstream busy = create_stream();
  CUstream other = create_stream();
  for (int step = 0; step < 5; ++step) {
    kernels.delay(busy, 5ms);
    const CUdeviceptr block = allocate_on(busy, 4 * kMiB);
    OK(cuMemsetD8Async(block, 7, 4 * kMiB, other));
    OK(cuCtxSynchronize());
    EXPECT(holds_only(block, 4 * kMiB, 7));
    OK(cuMemFreeAsync(block, busy));
    OK(cuStreamSynchronize(busy));
  }
}

CASE(the_default_pools_marks_are_the_programs_own) {
  CUstream stream = create_stream();
  for (int step = 0; step < 5; ++step) allocate_free_and_synchronize(5 * kMiB, stream);
  allocate_on(stream, kMiB);
  EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_USED_MEM_CURRENT), kMiB);
  EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_USED_MEM_HIGH), 5 * kMiB);
  EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH), 32 * kMiB);
}

CASE(no_allocation_waits_for_a_kernel_that_fills_the_gpu) {
  const Kernels kernels;
  const SharedWord flag;
  CUstream hogged = create_stream();
  CUstream stream = create_stream();
  for (const std::size_t size : {512 * kKiB, 8 * kMiB}) {
    for (int round = 0; round < 3; ++round) {
      const std::array freed{allocate(size), allocate_on(stream, size)};
      for (const CUdeviceptr block : freed) {
        OK(cuMemsetD8Async(block, 1, size, stream));
        OK(cuMemFreeAsync(block, stream));
      }
      OK(cuStreamSynchronize(stream));
      flag.set(0);
      kernels.hog(hogged, flag.address());
      sleep_ms(2);
      const std::array blocks{allocate_on(stream, size), allocate(size), allocate(size)};
      for (const CUdeviceptr block : blocks) EXPECT(holds_only(block, size, 0, stream));
      EXPECT_EQ(cuStreamQuery(hogged), CUDA_ERROR_NOT_READY);
      flag.set(1);
      OK(cuMemFreeAsync(blocks[0], stream));
      OK(cuMemFree(blocks[1]));
      OK(cuMemFree(blocks[2]));
    }
  }
}

namespace {

void take_all_blocks_down_to(std::size_t smallest) {
  for (std::size_t size = kGiB; size >= smallest; size /= 2) {
    for (CUdeviceptr block = 0; cuMemAlloc(&block, size) == CUDA_SUCCESS;) {
    }
  }
}

enum class Blocked : std::uint8_t { kernels, uploads_too };

// Leaves many of the driver's small places with old bytes, and then blocks every hardware queue of a kind.
class BlockedQueues {
 public:
  static constexpr std::size_t kHoles = 200;

  // With `fills_the_card`, those places are all the memory that is left.
  BlockedQueues(Blocked blocked, bool fills_the_card) {
    // The driver has eight queues of each kind by default, and gives them to streams in an order of its own.
    std::array<CUstream, 32> streams{};
    for (CUstream& stream : streams) stream = create_stream();
    const CUdeviceptr source = allocate(2 * kMiB, Memory::pinned);
    const CUdeviceptr target = allocate(2 * kMiB);
    const auto upload = [&](CUstream stream) {
      OK(cuMemcpyHtoDAsync(target, pointer_to(source), kMiB, stream));
    };
    // In case a stream's first upload needs memory.
    for (CUstream stream : streams) upload(stream);
    // Small blocks beyond a twentieth of the card are the driver's.
    std::size_t total = 0;
    OK(cuDeviceTotalMem(&total, 0));
    std::vector<CUdeviceptr> blocks(total / 8 / kMiB + 2 * kHoles);
    for (CUdeviceptr& block : blocks) block = allocate(kMiB);
    for (std::size_t hole = 0; hole < kHoles; ++hole)
      check_and_soil(blocks[blocks.size() - 1 - 2 * hole], kMiB, streams[0]);
    if (fills_the_card) take_all_blocks_down_to(2 * kMiB);
    for (std::size_t hole = 0; hole < kHoles; ++hole)
      OK(cuMemFreeAsync(blocks[blocks.size() - 1 - 2 * hole], streams[0]));
    OK(cuCtxSynchronize());
    for (CUstream stream : streams) kernels_.spin(stream, flag_.address());
    OK(cuEventRecord(after_first_, streams[0]));
    for (CUstream stream : streams) kernels_.spin(stream, flag_.address());
    if (blocked == Blocked::kernels) return;
    for (CUstream stream : streams) upload(stream);
  }

  // The kernels give up by themselves, so an allocation that waited for them would not hang but fail this.
  void unblock() const {
    EXPECT_EQ(cuEventQuery(after_first_), CUDA_ERROR_NOT_READY);
    flag_.set(1);
    OK(cuCtxSynchronize());
  }

 private:
  Kernels kernels_;
  SharedWord flag_;
  CUevent after_first_ = create_event();
};

void allocate_beside(Blocked blocked) {
  const BlockedQueues queues(blocked, false);
  std::array<CUdeviceptr, 16> fresh{};
  std::vector<std::thread> threads;
  for (CUdeviceptr& block : fresh) threads.push_back(in_thread([&block] { block = allocate(kMiB); }));
  for (std::thread& thread : threads) thread.join();
  queues.unblock();
  for (CUdeviceptr block : fresh) EXPECT(!is_preloaded() || holds_only(block, kMiB, 0));
  for (int count = 0; count < 16; ++count) EXPECT(!is_preloaded() || holds_only(allocate(kMiB), kMiB, 0));
}

}  // namespace

CASE(no_allocation_waits_for_a_clear_in_a_blocked_hardware_queue) { allocate_beside(Blocked::kernels); }

CASE(no_allocation_waits_for_a_clear_behind_blocked_uploads) { allocate_beside(Blocked::uploads_too); }

CASE(a_blocked_hardware_queue_does_not_use_up_the_last_places_on_a_card) {
  const BlockedQueues queues(Blocked::kernels, true);
  std::vector<CUdeviceptr> blocks(BlockedQueues::kHoles);
  for (CUdeviceptr& block : blocks) block = allocate(kMiB);
  queues.unblock();
  for (const CUdeviceptr block : blocks) EXPECT(!is_preloaded() || holds_only(block, kMiB, 0));
}

// Nothing can write to the device meanwhile, so cupool has to refuse the places until then.
CASE(blocked_uploads_leave_no_old_bytes_in_the_last_places_on_a_card) {
  const BlockedQueues queues(Blocked::uploads_too, true);
  std::vector<CUdeviceptr> blocks;
  for (CUdeviceptr block = 0;
       blocks.size() < BlockedQueues::kHoles && cuMemAlloc(&block, kMiB) == CUDA_SUCCESS;)
    blocks.push_back(block);
  queues.unblock();
  while (blocks.size() < BlockedQueues::kHoles) blocks.push_back(allocate(kMiB));
  for (const CUdeviceptr block : blocks) EXPECT(!is_preloaded() || holds_only(block, kMiB, 0));
}

// Sizes that an upload of two equal rows does not cover by itself.
CASE(the_drivers_places_of_odd_sizes_are_zero) {
  std::size_t total = 0;
  OK(cuDeviceTotalMem(&total, 0));
  for (std::size_t count = 0; count < total / 8 / kMiB; ++count) allocate(kMiB);
  for (const std::size_t size : {1UL, 2UL, 3UL, 513UL, 16 * kKiB + 1, kMiB - 1}) {
    allocate(size);
    for (int call = 0; call < 3; ++call) {
      const CUdeviceptr block = allocate(size);
      EXPECT(!is_preloaded() || holds_only(block, size, 0));
      OK(cuMemsetD8Async(block, 0xA5, size, nullptr));
      OK(cuMemFreeAsync(block, nullptr));
      OK(cuCtxSynchronize());
    }
  }
}

namespace {

// The driver pairs these blocks in its pages, and gives each page back. cupool pairs them otherwise.
void use_the_last_places(bool exports) {
  std::size_t total = 0;
  OK(cuDeviceTotalMem(&total, 0));
  std::vector<CUdeviceptr> pooled(total / 8 / (2 * kMiB) * 2);
  for (CUdeviceptr& block : pooled) block = allocate(kMiB);
  std::vector<CUdeviceptr> pairs;
  for (std::size_t first = 0; first < 12; first += 2) {
    allocate(kMiB);
    OK(cuMemFree(pooled[first]));
    OK(cuMemFree(pooled[first + 1]));
    allocate(kMiB);
    pairs.insert(pairs.end(), {allocate(kMiB), allocate(kMiB)});
  }
  for (const CUdeviceptr block : pairs) check_and_soil(block, kMiB, nullptr);
  take_all_blocks_down_to(kMiB);
  for (const CUdeviceptr block : pairs) {
    CUipcMemHandle handle{};
    if (exports) OK(cuIpcGetMemHandle(&handle, block));
    OK(exports ? cuMemFree(block) : cuMemFreeAsync(block, nullptr));
  }
  OK(cuCtxSynchronize());
  for (CUdeviceptr& block : pairs) block = allocate(kMiB);
  for (const CUdeviceptr block : pairs) EXPECT(!is_preloaded() || holds_only(block, kMiB, 0));
}

}  // namespace

CASE(the_last_places_on_a_card_are_zero) { use_the_last_places(false); }

CASE(the_last_exported_places_on_a_card_are_zero) { use_the_last_places(true); }

CASE(zeros_cost_no_other_thread_its_capture) {
  CUstream captured = create_stream();
  OK(cuStreamBeginCapture(captured, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
  in_thread([] {
    CUstream stream = create_stream();
    for (const Memory kind : kEveryKind) {
      for (int call = 0; call < 20; ++call) {
        const std::size_t size = call % 4 == 0 ? 8 * kMiB : kMiB;
        const CUdeviceptr block = allocate(size, kind);
        check_and_soil(block, size, stream);
        OK(release(block, kind));
      }
    }
  }).join();
  CUgraph graph = nullptr;
  OK(cuStreamEndCapture(captured, &graph));
}
