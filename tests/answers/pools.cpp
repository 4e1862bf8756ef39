// The driver's default pool of pinned memory, which bare is emptied at every synchronization.
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <set>
#include <sstream>

#include "tests/answers/answers.h"

namespace {

constexpr std::size_t kBytes = 40 * kMiB;
// Enough for cupool to keep a pool's memory and use it again.
constexpr int kRounds = 4;

// A block that the host may use from its start to its end.
struct Temporary {
  Temporary(std::size_t its_size, CUstream its_stream) : size(its_size), stream(its_stream) {
    OK(cuMemAllocFromPoolAsync(&address, size, default_pinned_pool(), stream));
    OK(cuStreamSynchronize(stream));
  }
  ~Temporary() {
    OK(cuMemFreeAsync(address, stream));
    OK(cuStreamSynchronize(stream));
  }
  Temporary(const Temporary&) = delete;
  Temporary& operator=(const Temporary&) = delete;

  void check_and_soil(int value) const {
    EXPECT(all_are(pointer_to(address), size, 0));
    std::memset(pointer_to(address), value, size);
  }

  CUdeviceptr address = 0;
  std::size_t size;
  CUstream stream;
};

}  // namespace

CASE(blocks_of_the_pinned_pool_are_zero) {
  constexpr std::array kSizes{std::size_t{1}, 4 * kKiB, 3 * kMiB + 1, kBytes, 64 * kMiB, 70 * kMiB};
  std::mt19937 random(26);
  CUstream stream = create_stream();
  for (int step = 1; step <= 24; ++step)
    Temporary(kSizes.at(random() % kSizes.size()), stream).check_and_soil(step);
}

CASE(the_pinned_pool_seems_to_keep_nothing) {
  CUstream stream = create_stream();
  for (int round = 0; round < kRounds; ++round) Temporary(kBytes, stream).check_and_soil(1);
  EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, default_pinned_pool()), 0);
  EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_USED_MEM_HIGH, default_pinned_pool()), kBytes);
  EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, default_pinned_pool()), 0);
}

CASE(the_pinned_pools_next_block_is_not_protected) {
  CUstream stream = create_stream();
  for (int round = 0; round < kRounds; ++round) {
    const Temporary block(kBytes, stream);
    block.check_and_soil(1);
    OK(mprotect(pointer_to(block.address), kBytes, PROT_NONE));
  }
}

CASE(a_child_keeps_its_block_of_the_pinned_pool) {
  CUstream stream = create_stream();
  std::array<int, 2> go_on{};
  OK(pipe(go_on.data()));
  pid_t child = 0;
  {
    const Temporary block(kBytes, stream);
    block.check_and_soil(7);
    if ((child = fork()) == 0) {
      // A driver may leave the pool's pages out of the child.
      const bool has_pages = msync(pointer_to(block.address), kBytes, MS_ASYNC) == 0;
      char signal = 0;
      const bool heard = read(go_on[0], &signal, 1) == 1;
      _exit(heard && (!has_pages || all_are(pointer_to(block.address), kBytes, 7)) ? 0 : 1);
    }
  }
  for (int round = 0; round < kRounds; ++round) Temporary(kBytes, stream).check_and_soil(1);
  EXPECT_EQ(write(go_on[1], "", 1), 1);
  EXPECT_EQ(status_of(child), 0);
}

CASE(a_pinned_pools_next_block_reaches_a_child_as_the_first_did) {
  CUstream stream = create_stream();
  const auto flags_of_mapping = [](CUdeviceptr address) {
    std::ifstream maps("/proc/self/smaps");
    bool is_its_mapping = false;
    for (std::string line; std::getline(maps, line);) {
      CUdeviceptr start = 0;
      CUdeviceptr end = 0;
      char dash = 0;
      if (std::istringstream(line) >> std::hex >> start >> dash >> end && dash == '-')
        is_its_mapping = start <= address && address < end;
      if (is_its_mapping && line.starts_with("VmFlags")) return line;
    }
    return std::string();
  };
  std::set<bool> left_out_of_forks;
  for (int round = 0; round < kRounds; ++round) {
    const Temporary block(kBytes, stream);
    left_out_of_forks.insert(flags_of_mapping(block.address).find(" dc") != std::string::npos);
    madvise(pointer_to(block.address), kBytes, MADV_DONTFORK);
  }
  EXPECT_EQ(left_out_of_forks.size(), 1);
}

CASE(the_pinned_pool_waits_for_no_other_streams_kernel) {
  const Kernels kernels;
  const SharedWord flag;
  CUstream held = create_stream();
  CUstream stream = create_stream();
  for (int round = 0; round < kRounds; ++round) Temporary(kBytes, stream).check_and_soil(1);
  flag.set(0);
  kernels.spin(held, flag.address());
  Temporary(kBytes, stream).check_and_soil(2);
  EXPECT_EQ(default_pool_figure(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, default_pinned_pool()), 0);
  EXPECT_EQ(cuStreamQuery(held), CUDA_ERROR_NOT_READY);
  flag.set(1);
  OK(cuStreamSynchronize(held));
}
