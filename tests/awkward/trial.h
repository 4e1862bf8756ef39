// One run of one load: its context, its clock and its figures.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/awkward/driver.h"

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

template <typename Body>
Seconds time_of(Body body) {
  const auto start = Clock::now();
  body();
  return Clock::now() - start;
}

class Trial {
 public:
  // Creates the context and warms up a launch, allocates nothing, and starts. `watched` is the kind of
  // memory that sample_memory() counts.
  explicit Trial(Memory watched = Memory::device);

  // Starts again, so that neither the time nor the memory of a load's preparation counts.
  void start();
  // Stops the clock before the report does, so that tidying up does not count.
  void stop();
  // Prints the line of JSON.
  void report();

  // That part of the device memory that was free at the start, in whole pages.
  [[nodiscard]] std::size_t share(double fraction) const;
  [[nodiscard]] const Kernels& kernels() const { return kernels_; }
  [[nodiscard]] CUstream stream() const { return stream_; }

  // Adds to the result, which must be the same bare and preloaded.
  void observe(const std::string& what, long long value);
  // Runs `body` with the clock stopped.
  void untimed(const std::function<void()>& body);
  // Notes the memory in use, with the clock stopped. The last sample is the final figure.
  void sample_memory();
  void note_worst_launch(Seconds time) { worst_launch_ = time; }
  // The report has the median of each name.
  void note_operation(const std::string& name, Seconds time) { operations_[name].push_back(time); }
  void time_operation(const std::string& name, const std::function<void()>& body);
  // For a load that is one short operation in a loop: the load's time is the mean time of one. A batch
  // should be long enough that reading the clock does not count.
  void repeat(int batch, const std::function<void()>& operation);

 private:
  [[nodiscard]] long long bytes_in_use() const;

  CUcontext context_ = use_primary_context();  // First, since the other members need it.
  Kernels kernels_;
  CUstream stream_ = create_stream();
  Memory watched_;
  std::size_t free_at_start_ = 0;
  long long resident_at_start_ = 0;
  Clock::time_point started_;
  Seconds left_out_{};
  std::optional<Seconds> time_;
  std::optional<Seconds> worst_launch_;
  std::vector<long long> memory_samples_;
  std::map<std::string, std::vector<Seconds>> operations_;
  std::string result_;
};
