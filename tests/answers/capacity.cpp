// Memory that others need: another process, another API, or the program's own next phase.
#include <sys/mman.h>
#include <unistd.h>

#include <list>

#include "tests/answers/answers.h"
#include "tests/support/processes.h"
#include "tests/support/unhooked.h"

namespace {

constexpr std::size_t kPage = 2 * kMiB;
// What the driver takes for its own records and streams while a case runs.
constexpr std::size_t kDriversOwn = 64 * kMiB;

// Allocate `count` blocks, and free all of them but every `stride`th.
struct Order {
  std::size_t bytes = 0;
  std::size_t count = 0;
  std::size_t stride = 0;  // 0 keeps none.
  bool on_stream = false;
};

void carry_out(const Order& order) {
  if (order.on_stream) return allocate_free_and_synchronize(order.bytes, nullptr);
  std::vector<CUdeviceptr> blocks(order.count);
  for (CUdeviceptr& block : blocks) block = allocate(order.bytes);
  for (std::size_t at = 0; at < blocks.size(); ++at) {
    if (order.stride == 0 || at % order.stride != 0) OK(cuMemFree(blocks[at]));
  }
}

// Another process on the card, which lives as long as this object.
class OtherProcess {
 public:
  explicit OtherProcess(Preload preload) : child_(start_this_program(kOtherProcessArgument, preload)) {
    // Its context takes memory too.
    run({.bytes = kPage, .count = 1, .stride = 1});
  }
  ~OtherProcess() {
    close(child_.input);
    close(child_.output);
    OK(status_of(child_.id));
  }
  OtherProcess(const OtherProcess&) = delete;
  OtherProcess& operator=(const OtherProcess&) = delete;

  void run(const Order& order) const {
    char done = 0;
    EXPECT_EQ(write(child_.input, &order, sizeof(order)), sizeof(order));
    EXPECT_EQ(read(child_.output, &done, 1), 1);
  }

 private:
  ChildProcess child_;
};

std::size_t a_twentieth() {
  std::size_t total = 0;
  OK(cuDeviceTotalMem(&total, 0));
  return total / 20;
}

}  // namespace

int carry_out_orders() {
  for (Order order; read(STDIN_FILENO, &order, sizeof(order)) == sizeof(order);) {
    carry_out(order);
    EXPECT_EQ(write(STDOUT_FILENO, "", 1), 1);
  }
  return 0;
}

// Vulkan in the same process is in the same position: cupool sees none of its calls.
CASE(a_process_without_cupool_gets_all_but_a_twentieth) {
  const OtherProcess other(Preload::none);
  const std::size_t free = reported_free();
  for (const std::size_t count : {1U, 14U, 500U}) {
    const std::size_t bytes = free / 8 * 7 / count / kPage * kPage;
    for (int round = 0; round < 2; ++round) {
      carry_out({.bytes = bytes, .count = count});
      carry_out({.bytes = free / 2, .on_stream = true});
    }
    other.run({.bytes = free - a_twentieth() - kDriversOwn, .count = 1});
  }
}

// As a language model's server sizes its cache of keys and values.
CASE(equal_blocks_take_what_is_reported_free) {
  for (const std::size_t percent : {93U, 98U}) {
    for (const std::size_t part : {300U, 40U, 9U, 41U})
      carry_out({.bytes = reported_free() / part, .count = 6});
    carry_out({.bytes = reported_free() / 100 * percent / 64 / kPage * kPage, .count = 64});
  }
}

CASE(processes_that_keep_a_few_of_many_blocks_leave_all_but_a_twentieth) {
  constexpr std::size_t kStride = 16;
  const OtherProcess without_cupool(Preload::none);
  for (const std::size_t processes : {2U, 4U, 8U}) {
    std::list<OtherProcess> ranks;
    while (ranks.size() < processes) ranks.emplace_back(Preload::inherited);
    const std::size_t free = free_device_bytes();
    const std::size_t kept_by_each = 2 * a_twentieth() / processes / kPage / kStride;
    for (const OtherProcess& rank : ranks) rank.run({kPage, kept_by_each * kStride, kStride});
    const std::size_t left = free - processes * kept_by_each * kPage;
    without_cupool.run({.bytes = left - a_twentieth() - kDriversOwn, .count = 1});
    carry_out({.bytes = left - kDriversOwn, .count = 1});
  }
}

CASE(what_another_process_has_freed_is_reported_free_and_can_be_had) {
  const OtherProcess other(Preload::inherited);
  for (const bool on_stream : {false, true}) {
    other.run({.bytes = kPage, .count = 1, .on_stream = on_stream});
    const std::size_t before = reported_free();
    const Order order{.bytes = a_twentieth() / 5, .count = 15, .on_stream = on_stream};
    for (int round = 0; round < 2; ++round) other.run(order);
    // A busy machine can keep the other process from answering at once.
    for (int tries = 0; reported_free() + 8 * kMiB < before; ++tries) EXPECT(tries < 100);
    carry_out({.bytes = reported_free() - kDriversOwn, .count = 1});
    sleep_ms(2000);
  }
}

CASE(a_stream_ordered_peak_goes_back_in_the_synchronization_that_ends_it) {
  const Kernels kernels;
  CUstream busy = create_stream();
  CUstream idle = create_stream();
  allocate_free_and_synchronize(kPage, busy);
  const std::size_t free = free_device_bytes();
  for (int round = 0; round < 3; ++round) {
    CUdeviceptr block = 0;
    OK(cuMemAllocAsync(&block, free / 4, busy));
    kernels.delay(busy, 30ms);
    OK(cuMemFreeAsync(block, busy));
    OK(cuStreamSynchronize(idle));
    OK(cuStreamSynchronize(busy));
    EXPECT(free_device_bytes() + a_twentieth() + kDriversOwn >= free);
  }
}

CASE(many_frees_on_a_stream_go_back_in_the_synchronization_that_ends_them) {
  CUstream stream = create_stream();
  const std::size_t free = free_device_bytes();
  std::vector<CUdeviceptr> blocks(900);
  for (CUdeviceptr& block : blocks) block = allocate(free / 2 / blocks.size());
  for (const CUdeviceptr block : blocks) OK(cuMemFreeAsync(block, stream));
  OK(cuStreamSynchronize(stream));
  EXPECT(free_device_bytes() + a_twentieth() + kDriversOwn >= free);
}

CASE(a_very_large_block_goes_back_in_its_own_free_beside_launches) {
  const Kernels kernels;
  std::atomic<bool> done = false;
  std::thread launcher = in_thread([&] {
    for (CUstream stream = create_stream(); !done; sleep_ms(20)) kernels.delay(stream, 100us);
  });
  begin_managed_pooling();
  for (const Memory kind : {Memory::pinned, Memory::managed}) {
    for (int round = 0; round < 3; ++round) {
      const std::size_t bytes = 512 * kMiB;
      const std::size_t free = reported_free();
      const std::size_t resident = resident_bytes();
      const CUdeviceptr block = allocate(bytes, kind);
      OK(cuMemsetD8(block, 1, bytes));
      OK(release(block, kind));
      EXPECT(reported_free() + kDriversOwn >= free);
      EXPECT(resident_bytes() <= resident + kDriversOwn);
    }
  }
  done = true;
  launcher.join();
}

CASE(pinned_blocks_are_not_rounded_to_pages) {
  allocate(4 * kMiB, Memory::pinned);
  for (const auto& [count, bytes] : {std::pair(124U, 2100 * kKiB), {97U, 2700 * kKiB}}) {
    const std::size_t before = resident_bytes();
    for (unsigned block = 0; block < count; ++block)
      std::memset(pointer_to(allocate(bytes, Memory::pinned)), 1, bytes);
    EXPECT(resident_bytes() - before <= count * bytes + 8 * kMiB);
  }
}

// The rest of such a block's last 2 MiB of addresses is free for any other mapping.
CASE(memory_just_past_a_pinned_block_is_ordinary) {
  constexpr std::size_t kBytes = 2 * kMiB + 256 * kKiB;
  char* past = pointer_to(allocate(kBytes, Memory::pinned)) + kBytes;
  constexpr std::size_t kLength = 256 * kKiB;
  void* mapped = mmap(past, kLength, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memset(mapped, 7, kLength);
  const CUdeviceptr block = allocate(kLength);
  OK(cuMemcpyHtoD(block, mapped, kLength));
  EXPECT(holds_only(block, kLength, 7));
  OK(cuMemHostRegister(mapped, kLength, 0));
  OK(cuMemHostUnregister(mapped));
}
