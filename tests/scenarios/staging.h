// What the scenarios about staged copies share.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <functional>
#include <numeric>

#include "tests/scenarios/scenario.h"

inline constexpr std::size_t kCopyBytes = 8 * kMiB;

inline int status_of_child(const std::function<bool()>& holds) {
  const pid_t child = fork();
  if (child == 0) _exit(holds() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

class RoundTrips {
 public:
  explicit RoundTrips(std::uint64_t seed = 0) { std::iota(sent_.begin(), sent_.end(), seed << 32); }

  // The first error, if there is one. Otherwise the bytes must have come back.
  CUresult try_one() {
    ++sent_.front();
    ++sent_.back();
    CUresult result = note_route(
        staged_there_, [&] { return cuMemcpyHtoDAsync(block_, sent_.data(), kCopyBytes, stream_); });
    if (result == CUDA_SUCCESS)
      result = note_route(staged_back_,
                          [&] { return cuMemcpyDtoHAsync(back_.data(), block_, kCopyBytes, stream_); });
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
  std::vector<std::uint64_t> sent_ = std::vector<std::uint64_t>(kCopyBytes / sizeof(std::uint64_t));
  std::vector<std::uint64_t> back_ = sent_;
  CUdeviceptr block_ = allocate(kCopyBytes);
  CUstream stream_ = create_stream();
};

inline std::vector<id_t> helper_threads() {
  std::vector<id_t> helpers;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    std::ifstream(task.path() / "comm") >> name;
    if (name == "cupool-copy") helpers.push_back(static_cast<id_t>(std::stoul(task.path().filename())));
  }
  return helpers;
}
