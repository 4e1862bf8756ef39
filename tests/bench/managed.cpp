// The loads on managed and stream-ordered memory. stages/managed.py has their sizes and bounds.
//
// Each function is one step, which a turn repeats. A new managed block has no pages, while a reused one has
// them wherever they were last touched. So the steps differ mostly in which side touches a block first and
// last.
#include <map>

#include "tests/bench/managed_solver.h"
#include "tests/bench/managed_uses.h"

namespace {

struct ManagedAllocator {
  static void* allocate(std::size_t bytes) { return pointer_to(::allocate(bytes, Memory::managed)); }
  static void free(void* block, std::size_t /*bytes*/) { OK(cuMemFree(address_of(block))); }
};

void use_as_prefetched_input(Work& work, Block& block) {
  work.host_writes(block);
  work.prefetch(block, 0);
  work.kernel_reads(block);
  work.wait();
}

void use_as_prefetched_output(Work& work, Block& block) {
  work.prefetch(block, 0);
  work.kernel_writes(block);
  work.prefetch(block, CU_DEVICE_CPU);
  work.wait();
  work.host_reads(block);
}

void use_as_read_mostly_input(Work& work, Block& block) {
  OK(cuMemAdvise(block.address, block.bytes, CU_MEM_ADVISE_SET_READ_MOSTLY, location_of(0)));
  use_as_input(work, block);
}

// The launch does not name the block, as if the kernel found its address in memory.
void use_as_hidden_input(Work& work, Block& block) {
  work.host_writes(block);
  work.kernel_reads_unnamed(block);
  work.wait();
}

void use_as_partly_filled_input(Work& work, Block& block) {
  Block start{block.address, block.bytes / 4};
  use_as_input(work, start);
}

// The block's first launch finds nothing of the host's in it.
void use_as_later_input(Work& work, Block& block) {
  use_on_device(work, block);
  use_as_input(work, block);
}

void use_attached(Work& work, Block& block) {
  OK(cuStreamAttachMemAsync(work.stream(), block.address, 0, CU_MEM_ATTACH_SINGLE));
  work.wait();
  use_both_ways(work, block);
}

using Step = void (*)(Work&, std::size_t bytes);

template <Step... steps>
void in_sequence(Work& work, std::size_t bytes) {
  (steps(work, bytes), ...);
}

void input_and_output(Work& work, std::size_t bytes) {
  Managed input(bytes);
  Managed output(bytes);
  work.host_writes(input);
  work.kernel_reads(input);
  use_as_output(work, output);
}

// Each side keeps to its own block. If the two share a page, it moves to and fro all the same.
void neighbours(Work& work, std::size_t bytes) {
  // Enough that the moves outweigh the allocations.
  constexpr int kUses = 8;
  Managed for_host(bytes);
  Managed for_device(bytes);
  for (int use = 0; use < kUses; ++use) {
    use_on_host(work, for_host);
    use_on_device(work, for_device);
  }
}

// A live block keeps the driver's own page of small blocks, which is its best case.
template <Step step>
void beside_a_live_block(Work& work, std::size_t bytes) {
  [[maybe_unused]] static const CUdeviceptr live = allocate(kPieceBytes, Memory::managed);
  step(work, bytes);
}

void ask_for_free_memory(Work& /*work*/, std::size_t /*bytes*/) {
  std::size_t free_bytes = 0;
  std::size_t total = 0;
  OK(cuMemGetInfo(&free_bytes, &total));
}

void ask_for_pool_size(Work& /*work*/, std::size_t /*bytes*/) {
  default_pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT);
}

// No size comes twice. A step starts with no cache, as a program that grows only once does.
template <Step step>
void growing(Work& work, std::size_t largest) {
  constexpr std::size_t kSizes = 16;
  for (std::size_t part = 1; part <= kSizes; ++part) step(work, largest / kSizes * part);
  empty_cache_if_preloaded();
}

Block allocate_in_stream(const Work& work, std::size_t bytes) {
  Block block{0, bytes};
  OK(cuMemAllocAsync(&block.address, bytes, work.stream()));
  return block;
}

// The kernel writes only the start, since the target is for the allocation and not for the card's bandwidth.
void stream_ordered(Work& work, std::size_t bytes) {
  Block block = allocate_in_stream(work, bytes);
  block.bytes = std::min(bytes, 4 * kKiB);
  work.kernel_writes(block);
  work.audit(block);
  OK(cuMemFreeAsync(block.address, work.stream()));
  work.wait();
}

// In the next two, a program allocates in stream order once. A cache gains nothing, so any cost at a
// synchronization is a loss.
void kernels_on_a_kept_block(Work& work, std::size_t bytes) {
  static Block kept = allocate_in_stream(work, bytes);
  use_on_device(work, kept);
}

void waits_on_an_idle_stream(Work& work, std::size_t bytes) {
  // They then take most of the step.
  constexpr int kWaits = 100;
  kernels_on_a_kept_block(work, bytes);
  for (int wait = 0; wait < kWaits; ++wait) work.wait();
}

template <bool kHostUsesIt>
void from_the_pinned_pool(Work& work, std::size_t bytes) {
  static CUmemoryPool pool = default_pinned_pool();
  Block block{0, bytes};
  OK(cuMemAllocFromPoolAsync(&block.address, bytes, pool, work.stream()));
  if (kHostUsesIt) {
    work.wait();
    use_on_host(work, block);
  }
  OK(cuMemFreeAsync(block.address, work.stream()));
  work.wait();
}

constexpr Step kDeviceOnly = temporary<use_on_device>;
constexpr Step kHostOnly = temporary<use_on_host>;

const std::map<std::string, Step> kSteps{{"kernel", kDeviceOnly},
                                         {"host-writes", temporary<use_as_input>},
                                         {"hidden-input", temporary<use_as_hidden_input>},
                                         {"partly-filled", temporary<use_as_partly_filled_input>},
                                         {"later-input", temporary<use_as_later_input>},
                                         {"host-only", kHostOnly},
                                         {"round-trip", temporary<use_both_ways>},
                                         {"host-reads", temporary<use_as_output>},
                                         {"in-and-out", input_and_output},
                                         {"alternating", in_sequence<kHostOnly, kDeviceOnly>},
                                         {"prefetched-in", temporary<use_as_prefetched_input>},
                                         {"prefetched-out", temporary<use_as_prefetched_output>},
                                         {"read-mostly", temporary<use_as_read_mostly_input>},
                                         {"attached", temporary<use_attached>},
                                         {"shared-page", neighbours},
                                         {"beside-live", beside_a_live_block<kDeviceOnly>},
                                         {"mem-info", in_sequence<kDeviceOnly, ask_for_free_memory>},
                                         {"growing", growing<kDeviceOnly>},
                                         {"async", stream_ordered},
                                         {"async-mem-info", in_sequence<stream_ordered, ask_for_free_memory>},
                                         {"async-pool-size", in_sequence<stream_ordered, ask_for_pool_size>},
                                         {"async-growing", growing<stream_ordered>},
                                         {"pinned-pool", from_the_pinned_pool<false>},
                                         {"pinned-pool-host", from_the_pinned_pool<true>},
                                         {"async-kept", kernels_on_a_kept_block},
                                         {"async-idle-waits", waits_on_an_idle_stream}};

}  // namespace

int main() {
  use_primary_context();
  Work work;
  ManagedAllocator allocator;
  answer_requests([&](const std::string& line) {
    const Request request = begin_turn(line);
    if (request.load.starts_with("solver")) return run_solver(allocator, work, request);
    return time_steps(work, [&, step = kSteps.at(request.load)] { step(work, request.bytes); });
  });
}
