// Fork, exec, exit and signals.
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "tests/scenarios/scenario.h"

namespace {

template <typename Body>
void in_child(Body body) {
  const pid_t child = fork();
  if (child == 0) {
    body();
    std::exit(0);
  }
  int status = -1;
  waitpid(child, &status, 0);
  OK(status);
}

void allocate_for_ever(int threads) {
  for (int thread = 0; thread < threads; ++thread) {
    in_thread([] {
      for (std::size_t round = 0;; ++round) cache(kKiB << (round % 16));
    }).detach();
  }
  eventually([] { return stats_of().frees > 200; });
}

struct FreedLast {
  ~FreedLast() { OK(block != 0 ? cuMemFree(block) : CUDA_SUCCESS); }
  CUdeviceptr block = 0;
} freed_last;

volatile std::sig_atomic_t own_signals = 0;

}  // namespace

// Unwinders and profilers walk the libraries, under a lock that a child inherits.
SCENARIO(fork_beside_a_walk_of_the_libraries) {
  cache(kKiB);
  static std::atomic<bool> walking = false;
  static std::atomic<bool> forked = false;
  std::thread walker([] {
    const auto stand_still = [](dl_phdr_info*, std::size_t, void*) {
      for (walking = true; !forked;) sleep_ms(1);
      return 1;
    };
    dl_iterate_phdr(stand_still, nullptr);
  });
  eventually([] { return walking.load(); });
  in_child([] {
    alarm(10);
    for (const char* name : {"cuInit", "cuMemFree_v2", "dlsym"}) {
      EXPECT(dlsym(RTLD_DEFAULT, name) != nullptr);
      EXPECT(dlsym(RTLD_NEXT, name) != nullptr);
    }
    _exit(0);
  });
  forked = true;
  walker.join();
}

SCENARIO(early_fork) {
  // A file stamped within a clock tick of the start counts as an earlier run's. A real driver starts slower.
  sleep_ms(30);
  for (int child = 0; child < 3; ++child) {
    in_child([] {
      use_primary_context();
      cache(kKiB);
    });
  }
}

SCENARIO(fork_beside_allocations) {
  const CUdeviceptr block = allocate(kKiB);
  allocate_for_ever(2);
  for (int child = 0; child < 20; ++child) {
    in_child([&] {
      CUdeviceptr refused = 0;
      EXPECT_EQ(cuMemAlloc(&refused, kKiB), CUDA_ERROR_NOT_INITIALIZED);
      EXPECT_EQ(cuMemFree(block), CUDA_ERROR_NOT_INITIALIZED);
      EXPECT_EQ(API(cupool_check)(), CUPOOL_INACTIVE);
    });
  }
}

SCENARIO(a_child_frees_through_a_look_up) {
  auto* free_block =
      reinterpret_cast<decltype(&cuMemFree)>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemFree_v2"));
  const CUdeviceptr block = allocate(4 * kMiB);
  in_child([&] { EXPECT_EQ(free_block(block), CUDA_ERROR_NOT_INITIALIZED); });
}

SCENARIO(exec_another) {
  cache(kKiB);
  execl("/proc/self/exe", "scenarios", "ten_pairs_and_a_leak", nullptr);
  EXPECT(false);
}

SCENARIO(frees_at_exit) {
  freed_last.block = allocate(kKiB);
  static const CUdeviceptr in_handler = allocate(kKiB);
  std::atexit([] { OK(cuMemFree(in_handler)); });
  std::exit(3);
}

SCENARIO(exit_beside_allocations) { allocate_for_ever(4); }

SCENARIO(changes_directory_and_descriptors) {
  OK(chdir("/"));
  cache(kKiB);
  for (int descriptor = 3; descriptor < 1024; ++descriptor) close(descriptor);
  std::array<int, 2> ends{};
  OK(pipe2(ends.data(), O_NONBLOCK));
  for (int round = 0; round < 20'000; ++round) cache(kKiB);
  char stray = 0;
  EXPECT_EQ(read(ends[0], &stray, 1), -1);
}

SCENARIO(files_cannot_grow) {
  // The simulated driver keeps exported memory in a file.
  allocate(kKiB, Memory::device);
  const rlimit tiny{200, 200};
  OK(setrlimit(RLIMIT_FSIZE, &tiny));
  for (int round = 0; round < 40'000; ++round) cache(kKiB);
}

SCENARIO(other_signals_are_left_alone) {
  std::signal(SIGRTMIN + 9, [](int) { own_signals = 1; });
  cache(kKiB);
  std::raise(SIGRTMIN + 9);
  EXPECT_EQ(own_signals, 1);
  for (const int number : {SIGUSR1, SIGUSR2}) EXPECT(std::signal(number, SIG_DFL) == SIG_DFL);
}

SCENARIO(early_signal) {
  std::raise(SIGUSR1);
  use_primary_context();
  cache(kKiB);
}

// Stays alive, with one block live and one cached, until its input ends.
SCENARIO(stay) {
  allocate(3 * kMiB);
  cache(64 * kMiB);
  if (const char* cached = std::getenv("CACHED_MIB")) keep_cached(std::stoul(cached) * kMiB);
  std::cout << "ready" << std::endl;
  pollfd input{STDIN_FILENO, POLLIN, 0};
  while (poll(&input, 1, -1) != 1) EXPECT_EQ(errno, EINTR);
}

SCENARIO(allocate_by_rank) {
  const std::size_t rank = std::stoul(std::getenv("OMPI_COMM_WORLD_RANK"));
  cache((rank == 2 ? 900 : 100) * kMiB);
}
