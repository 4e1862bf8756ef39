// Staged copies beside limits, other threads, forks and the end of a context or of the process.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <numeric>
#include <utility>

#include "tests/scenarios/scenario.h"

namespace {

constexpr std::size_t kBytes = 8 * kMiB;
constexpr std::size_t kRingBytes = 32 * kMiB;

class RoundTrips {
 public:
  explicit RoundTrips(std::uint64_t seed = 0) { std::iota(sent_.begin(), sent_.end(), seed << 32); }

  // The first error, if there is one. Otherwise the bytes must have come back.
  CUresult try_one() {
    ++sent_.front();
    ++sent_.back();
    CUresult result =
        note_route(staged_there_, [&] { return cuMemcpyHtoDAsync(block_, sent_.data(), kBytes, stream_); });
    if (result == CUDA_SUCCESS)
      result =
          note_route(staged_back_, [&] { return cuMemcpyDtoHAsync(back_.data(), block_, kBytes, stream_); });
    EXPECT(result != CUDA_SUCCESS || back_ == sent_);
    return result;
  }
  // By default, enough to pay for a ring.
  void make(int count = 6) {
    for (int trip = 0; trip < count; ++trip) OK(try_one());
  }
  // Each direction gets its trials even while staging loses the race, though not in the same trip.
  void make_until_staged_both_ways() {
    staged_there_ = staged_back_ = false;
    eventually([this] {
      if (!staged_there_ || !staged_back_) make(1);
      return staged_there_ && staged_back_;
    });
  }

 private:
  static CUresult note_route(bool& staged, const std::function<CUresult()>& copy) {
    const long before = sim_calls("pageable copy");
    const CUresult result = copy();
    staged = staged || sim_calls("pageable copy") == before;
    return result;
  }

  bool staged_there_ = false;
  bool staged_back_ = false;
  std::vector<std::uint64_t> sent_ = std::vector<std::uint64_t>(kBytes / sizeof(std::uint64_t));
  std::vector<std::uint64_t> back_ = sent_;
  CUdeviceptr block_ = allocate(kBytes);
  CUstream stream_ = create_stream();
};

std::vector<id_t> helper_threads() {
  std::vector<id_t> helpers;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "cupool-copy") helpers.push_back(static_cast<id_t>(std::stoul(task.path().filename())));
  }
  return helpers;
}

// From now on, this thread stops in each such system call while another runs `meanwhile`. That gives the
// call's error, or 0 to let it go on.
void intercept(unsigned call, const std::function<int(const seccomp_data&)>& meanwhile) {
  std::promise<int> listener;
  std::thread([meanwhile, opened = listener.get_future()]() mutable {
    for (const int descriptor = opened.get();;) {
      seccomp_notif stopped{};
      if (ioctl(descriptor, SECCOMP_IOCTL_NOTIF_RECV, &stopped) != 0) continue;
      seccomp_notif_resp answer{.id = stopped.id, .error = -meanwhile(stopped.data)};
      if (answer.error == 0) answer.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
      ioctl(descriptor, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    }
  }).detach();
  std::array<sock_filter, 4> steps{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                    {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, call},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_USER_NOTIF},
                                    {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog filter{steps.size(), steps.data()};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const long descriptor =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
  if (descriptor < 0) std::_Exit(kExitSkipped);
  listener.set_value(static_cast<int>(descriptor));
}

int status_of_child(const std::function<bool()>& holds) {
  const pid_t child = fork();
  if (child == 0) _exit(holds() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

// Returns once that thread has staged a copy. It goes on until a copy fails.
std::thread copy_until_failure() {
  static std::atomic<bool> staging = false;
  std::thread thread = in_thread([] {
    RoundTrips trips;
    trips.make_until_staged_both_ways();
    for (staging = true; trips.try_one() == CUDA_SUCCESS;) {
    }
  });
  while (!staging) sleep_ms(1);
  return thread;
}

}  // namespace

SCENARIO(staging_memory_is_hidden_and_goes_back) {
  RoundTrips().make_until_staged_both_ways();
  EXPECT_EQ(stats_of(Memory::pinned).reserved_bytes, 0);
  EXPECT_EQ(stats_of(Memory::pinned).allocations, 0);
  eventually([] { return sim_used(-1) == 0; });
  EXPECT(pinnings() != 0);
}

SCENARIO(staging_memory_yields_to_the_program) {
  RoundTrips trips;
  trips.make_until_staged_both_ways();
  EXPECT_EQ(sim_used(-1), kRingBytes);
  allocate(kRingBytes, Memory::pinned);
  const long before = sim_calls("pageable copy");
  trips.make();
  EXPECT_EQ(sim_calls("pageable copy") - before, 12);
  EXPECT_EQ(sim_used(-1), kRingBytes);
}

SCENARIO(the_driver_makes_every_copy) {
  RoundTrips().make();
  EXPECT_EQ(sim_calls("pageable copy"), 12);
  EXPECT_EQ(sim_used(-1), 0);
  EXPECT(helper_threads().empty());
}

SCENARIO(copies_on_one_core) {
  stay_on_this_core();
  the_driver_makes_every_copy();
}

SCENARIO(threads_and_devices_copy_at_once) {
  in_threads(6, [](int number) {
    use_primary_context(number % 2);
    RoundTrips(static_cast<std::uint64_t>(number)).make(8);
  });
}

SCENARIO(a_copy_is_no_cancellation_point) {
  RoundTrips trips;
  bool finished = false;
  in_thread([&] {
    OK(pthread_cancel(pthread_self()));
    trips.make(10);
    OK(pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, nullptr));
    finished = true;
  }).join();
  EXPECT(finished);
}

SCENARIO(fork_and_exit_beside_copies) {
  copy_until_failure().detach();
  std::vector<char> host(kBytes);
  const CUdeviceptr block = allocate(kBytes);
  for (int child = 0; child < 5; ++child)
    OK(status_of_child(
        [&] { return cuMemcpyHtoD(block, host.data(), kBytes) == CUDA_ERROR_NOT_INITIALIZED; }));
}

SCENARIO(reset_beside_copies) {
  std::thread copier = copy_until_failure();
  OK(cuDevicePrimaryCtxReset(0));
  copier.join();
  EXPECT_EQ(sim_used(-1), 0);
  use_primary_context();
  RoundTrips().make_until_staged_both_ways();
}

SCENARIO(a_waiting_upload_holds_up_no_release_of_its_context) {
  const HeldStream held;
  held.hold();
  const long polls = sim_calls("cuEventQuery");
  std::thread uploader = in_thread([&] {
    const std::vector<char> bytes(kBytes);
    OK(cuMemcpyHtoDAsync(allocate(kBytes), bytes.data(), kBytes, held.stream));
  });
  eventually([&] { return sim_calls("cuEventQuery") > polls + 100; });
  CUcontext again = nullptr;
  OK(cuDevicePrimaryCtxRetain(&again, 0));
  OK(cuDevicePrimaryCtxRelease(0));
  EXPECT(held.busy());
  held.let_go();
  uploader.join();
  RoundTrips().make_until_staged_both_ways();
}

SCENARIO(a_handler_never_interrupts_the_crew) {
  static RoundTrips in_handler;
  static std::atomic<bool> handled = false;
  RoundTrips trips;
  std::signal(SIGUSR1, [](int) {
    in_handler.make(1);
    handled = true;
  });
  // The crew asks for the affinity under its lock.
  intercept(SYS_sched_getaffinity, [caller = pthread_self()](const seccomp_data&) {
    static bool sent = false;
    if (!std::exchange(sent, true)) OK(pthread_kill(caller, SIGUSR1));
    return 0;
  });
  trips.make(1);
  EXPECT(handled);
}

SCENARIO(a_misaligned_ring_waits_for_no_other_stream) {
  RoundTrips trips;
  const HeldStream other;
  other.hold();
  trips.make();
  other.let_go();
  EXPECT_EQ(sim_calls("pageable copy"), 11);
}

SCENARIO(helpers_get_no_memory_that_their_keys_forbid) {
  RoundTrips().make_until_staged_both_ways();
  const int key = pkey_alloc(0, 0);
  if (key < 0) std::_Exit(kExitSkipped);
  void* host = mmap(nullptr, kBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  OK(pkey_mprotect(host, kBytes, PROT_READ | PROT_WRITE, key));
  const long before = sim_calls("pageable copy");
  OK(cuMemcpyDtoH(host, allocate(kBytes), kBytes));
  EXPECT_EQ(sim_calls("pageable copy") - before, 1);
}

SCENARIO(helpers_do_not_inherit_niceness) {
  const int nice = getpriority(PRIO_PROCESS, 0);
  in_thread([nice] {
    OK(setpriority(PRIO_PROCESS, 0, nice + 1));
    // The way back needs a privilege.
    if (setpriority(PRIO_PROCESS, 0, nice) != 0) std::_Exit(kExitSkipped);
    OK(setpriority(PRIO_PROCESS, 0, nice + 1));
    RoundTrips().make_until_staged_both_ways();
  }).join();
  eventually([] { return !helper_threads().empty(); });
  EXPECT_EQ(getpriority(PRIO_PROCESS, helper_threads().front()), nice);
}

SCENARIO(a_refused_mapping_unmaps_no_one_elses) {
  static std::atomic<char*> foreign = nullptr;
  // The kernel empties the place before it refuses, and another thread's mapping lands there.
  intercept(SYS_mmap, [](const seccomp_data& call) {
    if (call.args[3] != (MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED) || foreign != nullptr) return 0;
    foreign = static_cast<char*>(mmap(pointer_to(call.args[0]), 1, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    *foreign = 1;
    return ENOMEM;
  });
  allocate(16 * kMiB, Memory::pinned);
  EXPECT(foreign != nullptr && msync(foreign, 1, MS_ASYNC) == 0 && *foreign == 1);
}

SCENARIO(pinning_leaves_the_callers_affinity_alone) {
  in_thread([] {
    const cpu_set_t one_core = stay_on_this_core();
    for (int round = 0; round < 20; ++round) {
      cache(16 * kMiB, Memory::pinned);
      OK(API(cupool_empty_cache)(nullptr));
    }
    cpu_set_t after{};
    OK(sched_getaffinity(0, sizeof(after), &after));
    EXPECT(CPU_EQUAL(&after, &one_core));
  }).join();
}

SCENARIO(a_reset_unmaps_what_a_faulted_context_kept) {
  const CUdeviceptr block = allocate(64 * kMiB, Memory::pinned);
  const Kernels kernels;
  kernels.delay(nullptr, std::chrono::milliseconds(20));
  kernels.fault(nullptr);
  EXPECT_EQ(release(block, Memory::pinned), CUDA_ERROR_LAUNCH_FAILED);
  OK(cuDevicePrimaryCtxReset(0));
  EXPECT_EQ(msync(pointer_to(block), 1, MS_ASYNC), -1);
}

SCENARIO(a_block_taken_during_a_fork_reaches_the_child) {
  static char* late = nullptr;
  // Handlers run in reverse order, so this one follows cupool's.
  OK(pthread_atfork(
      [] { in_thread([] { *(late = pointer_to(allocate(16 * kMiB, Memory::pinned))) = 1; }).join(); },
      nullptr, nullptr));
  earn(16 * kMiB, Memory::pinned);
  OK(status_of_child([] { return *late == 1; }));
}

SCENARIO(a_child_shares_pinned_memory) {
  char* block = pointer_to(allocate(64 * kMiB, Memory::pinned));
  block[0] = 1;
  OK(status_of_child([&] { return block[0]++ == 1; }));
  EXPECT_EQ(block[0], 2);
}

SCENARIO(a_child_gets_only_the_live_huge_pages) {
  earn(16 * kMiB, Memory::pinned);
  char* cached = pointer_to(allocate(16 * kMiB, Memory::pinned));
  char* live = pointer_to(allocate(kKiB, Memory::pinned));
  if (sim_calls("cuMemHostAlloc") != 0) std::_Exit(kExitSkipped);
  *cached = *live = 1;
  OK(release(address_of(cached), Memory::pinned));
  OK(status_of_child([&] { return *live == 1 && *cached == 0; }));
  EXPECT_EQ(allocate(16 * kMiB, Memory::pinned), address_of(cached));
  OK(status_of_child([&] { return *cached == 1; }));
}

SCENARIO(a_copy_between_pooled_blocks_asks_the_driver_nothing) {
  const CUdeviceptr from = allocate(4 * kMiB);
  for (const Memory kind : {Memory::device, Memory::pinned})
    OK(cuMemcpyAsync(allocate(4 * kMiB, kind), from, 4 * kMiB, nullptr));
  OK(cuCtxSynchronize());
  EXPECT_EQ(sim_own_calls("cuPointerGetAttributes"), 0);
}
