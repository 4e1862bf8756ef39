#include "tests/awkward/trial.h"

#include <algorithm>

#include "tests/bench/sampling.h"
#include "tests/support/processes.h"

namespace {

// Enough batches for a steady mean, at a fifth of the cost of starting the process.
constexpr std::chrono::milliseconds kRepeatFor(100);

Seconds median(std::vector<Seconds> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace

Trial::Trial(Memory watched) : watched_(watched) {
  kernels_.delay(stream_, {});
  OK(cuStreamSynchronize(stream_));
  start();
}

void Trial::start() {
  free_at_start_ = free_device_bytes();
  resident_at_start_ = static_cast<long long>(resident_bytes());
  left_out_ = {};
  started_ = Clock::now();
}

void Trial::stop() {
  if (!time_) time_ = Clock::now() - started_ - left_out_;
}

std::size_t Trial::share(double fraction) const {
  const auto bytes = static_cast<std::size_t>(static_cast<double>(free_at_start_) * fraction);
  return std::max(bytes / kDevicePage * kDevicePage, kDevicePage);
}

void Trial::observe(const std::string& what, long long value) {
  result_ += (result_.empty() ? "" : "; ") + what + ": " + std::to_string(value);
}

void Trial::untimed(const std::function<void()>& body) { left_out_ += time_of(body); }

long long Trial::bytes_in_use() const {
  if (watched_ == Memory::pinned) return static_cast<long long>(resident_bytes()) - resident_at_start_;
  return static_cast<long long>(free_at_start_) - static_cast<long long>(free_device_bytes());
}

void Trial::sample_memory() {
  untimed([&] { memory_samples_.push_back(bytes_in_use()); });
}

void Trial::time_operation(const std::string& name, const std::function<void()>& body) {
  note_operation(name, time_of(body));
}

void Trial::repeat(int batch, const std::function<void()>& operation) {
  time_ = std::chrono::duration<double, std::micro>(mean_time(batch, operation, kRepeatFor).at("time"));
}

void Trial::report() {
  stop();
  const auto microseconds = [](Seconds time) {
    return std::chrono::duration<double, std::micro>(time).count();
  };
  Figures figures{{"time", microseconds(*time_)}};
  if (worst_launch_) figures["worst launch"] = microseconds(*worst_launch_);
  if (!memory_samples_.empty()) {
    figures["peak memory"] = static_cast<double>(std::ranges::max(memory_samples_));
    figures["final memory"] = static_cast<double>(memory_samples_.back());
  }
  for (const auto& [name, times] : operations_) figures[name] = microseconds(median(times));
  print_answer('"' + result_ + '"', figures);
}
