// Copies and pinning, in scenarios that need a feature or a privilege of the kernel's and are skipped without
// it.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <utility>

#include "tests/scenarios/staging.h"

namespace {

#ifdef SECCOMP_USER_NOTIF_FLAG_CONTINUE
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
#else
// The headers are older than Linux 5.5.
void intercept(unsigned /*call*/, const std::function<int(const seccomp_data&)>& /*meanwhile*/) {
  std::_Exit(kExitSkipped);
}
#endif

}  // namespace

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

SCENARIO(a_handler_forks_while_pinned_pages_are_unmapped) {
  static std::atomic<int> status = -1;
  std::signal(SIGUSR1, [](int) { status = status_of_child([] { return true; }); });
  const CUdeviceptr block = allocate(64 * kMiB, Memory::pinned);
  if (sim_calls("cuMemHostAlloc") != 0) std::_Exit(kExitSkipped);
  // A faulted context keeps the block, so the reset unmaps it under the lock that a fork takes.
  const Kernels kernels;
  kernels.delay(nullptr, std::chrono::milliseconds(20));
  kernels.fault(nullptr);
  EXPECT_EQ(release(block, Memory::pinned), CUDA_ERROR_LAUNCH_FAILED);
  intercept(SYS_munmap, [block, caller = pthread_self()](const seccomp_data& call) {
    static bool sent = false;
    if (call.args[0] == block && !std::exchange(sent, true)) OK(pthread_kill(caller, SIGUSR1));
    return 0;
  });
  OK(cuDevicePrimaryCtxReset(0));
  EXPECT_EQ(status.load(), 0);
}

SCENARIO(helpers_get_no_memory_that_their_keys_forbid) {
  RoundTrips().make_until_staged_both_ways();
  const int key = pkey_alloc(0, 0);
  if (key < 0) std::_Exit(kExitSkipped);
  void* host = mmap(nullptr, kCopyBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  OK(pkey_mprotect(host, kCopyBytes, PROT_READ | PROT_WRITE, key));
  const long before = sim_calls("pageable copy");
  OK(cuMemcpyDtoH(host, allocate(kCopyBytes), kCopyBytes));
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
