// Programs whose whole step can lose to staging or to cupool's own pinning, even where the copy alone wins.
#include <algorithm>
#include <barrier>
#include <cstring>
#include <span>

#include "tests/awkward/loads.h"
#include "tests/awkward/trial.h"
#include "tests/support/team.h"

namespace {

using std::chrono::microseconds;

// The smallest copy that gains with the helpers asleep, and the smallest Async upload that waits.
constexpr std::size_t kSmallest = 2 * kMiB;
constexpr std::size_t kSmallestAsync = 4 * kMiB;
// A few more of the smallest copies than go to the driver before staging starts.
constexpr int kStepsToStart = 36;
// Each batch then includes a copy on which cupool tries the other way.
constexpr int kStepsPerBatch = 25;

// By memcmp, which reads as fast as an optimized program does.
bool all_are(std::span<const unsigned char> bytes, unsigned char value) {
  return bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

// Pageable memory, its twin on the device, and a stream for the copies between them.
class Buffer {
 public:
  explicit Buffer(std::size_t bytes) : host_(bytes), device_(allocate(bytes)) {}

  [[nodiscard]] CUstream stream() const { return stream_; }
  void wait() const { OK(cuStreamSynchronize(stream_)); }

  void produce_on_host() { std::ranges::fill(host_, ++value_); }
  void produce_on_device() { OK(cuMemsetD8Async(device_, ++value_, host_.size(), stream_)); }
  void upload() const { OK(cuMemcpyHtoDAsync(device_, host_.data(), host_.size(), stream_)); }
  void download_and_check() {
    OK(cuMemcpyDtoHAsync(host_.data(), device_, host_.size(), stream_));
    wait();
    EXPECT(all_are(host_, value_));
  }
  void fetch_result() {
    produce_on_device();
    download_and_check();
  }

 private:
  std::vector<unsigned char> host_;
  CUdeviceptr device_;
  CUstream stream_ = create_stream();
  unsigned char value_ = 0;
};

void time_steps(Trial& trial, const std::function<void()>& step) {
  for (int done = 0; done < kStepsToStart; ++done) step();
  trial.repeat(kStepsPerBatch, step);
}

// For a step that uploads `buffer`. A last one carries new bytes, which have to arrive.
void time_uploads(Trial& trial, Buffer& buffer, const std::function<void()>& step) {
  time_steps(trial, step);
  buffer.produce_on_host();
  step();
  buffer.download_and_check();
}

// The driver leaves the result in the caller's cache, and staging does not.
void read_result_at_once(std::size_t bytes) {
  Trial trial;
  Buffer buffer(bytes);
  // Smaller copies take longer to pay for the ring.
  for (std::size_t copied = 0; copied < kStepsToStart * (kSmallest - bytes); copied += bytes)
    buffer.fetch_result();
  time_steps(trial, [&] { buffer.fetch_result(); });
  trial.report();
}

// The driver can fill its buffer while the kernel runs. Staging starts when the kernel has ended.
void upload_behind_kernel() {
  Trial trial;
  Buffer buffer(kSmallestAsync);
  time_uploads(trial, buffer, [&] {
    trial.kernels().delay(buffer.stream(), microseconds(400));
    buffer.upload();
    buffer.wait();
  });
  trial.report();
}

// Staging first fetches a byte from the device, which may queue behind the other stream's download.
void upload_beside_download() {
  constexpr std::size_t kResultBytes = 32 * kMiB;
  Trial trial;
  Buffer input(kSmallestAsync);
  const CUdeviceptr result = allocate(kResultBytes);
  auto* pinned = reinterpret_cast<unsigned char*>(pointer_to(allocate(kResultBytes, Memory::pinned)));
  OK(cuMemsetD8Async(result, 1, kResultBytes, trial.stream()));
  time_uploads(trial, input, [&] {
    OK(cuMemcpyDtoHAsync(pinned, result, kResultBytes, trial.stream()));
    input.upload();
    trial.kernels().delay(input.stream(), microseconds(300));
    input.wait();
    OK(cuStreamSynchronize(trial.stream()));
  });
  EXPECT(all_are({pinned, kResultBytes}, 1));
  trial.report();
}

// The helpers find every core taken, and must not spin on into the next region.
void upload_between_parallel_regions() {
  Trial trial;
  Buffer buffer(kSmallestAsync);
  Team team;
  time_uploads(trial, buffer, [&] {
    buffer.upload();
    team.run_region();
  });
  trial.report();
}

// The callers fill the cores already, so a helper can only take a core from one of them.
void fetch_on_every_core() {
  constexpr int kSteps = 40;
  Trial trial;
  Buffer first(kSmallest);
  for (int done = 0; done < kStepsToStart; ++done) first.fetch_result();
  std::vector<std::thread> threads(static_cast<std::size_t>(team_size()));
  std::barrier ready(std::ssize(threads), [&]() noexcept { trial.start(); });
  for (std::thread& thread : threads) {
    thread = in_thread([&] {
      Buffer buffer(kSmallest);
      ready.arrive_and_wait();
      for (int done = 0; done < kSteps; ++done) buffer.fetch_result();
    });
  }
  for (std::thread& thread : threads) thread.join();
  trial.report();
}

// It pays for the ring and the helpers, and ends before they have saved anything.
void end_as_staging_starts() {
  Trial trial;
  Buffer buffer(kSmallest);
  buffer.fetch_result();
  trial.start();
  for (int done = 1; done < kStepsToStart; ++done) buffer.fetch_result();
  trial.report();
}

// Each set of flags has a pool of its own, which maps and registers a whole page for one small block.
void pin_a_few_small_blocks() {
  constexpr std::size_t kBytes = 4 * kKiB;
  Trial trial(Memory::pinned);
  const CUdeviceptr source = allocate(kBytes);
  OK(cuMemsetD8(source, 1, kBytes));
  trial.start();
  for (const int flags : {0, CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTALLOC_DEVICEMAP}) {
    void* block = nullptr;
    OK(cuMemHostAlloc(&block, kBytes, static_cast<unsigned>(flags)));
    OK(cuMemcpyDtoH(block, source, kBytes));
    EXPECT(all_are({static_cast<unsigned char*>(block), kBytes}, 1));
  }
  trial.sample_memory();
  trial.report();
}

}  // namespace

Loads copy_loads() {
  return {{"copy-then-read", [] { read_result_at_once(kSmallest); }},
          {"copy-then-read-1M", [] { read_result_at_once(kMiB); }},
          {"copy-then-read-256K", [] { read_result_at_once(256 * kKiB); }},
          {"copy-behind-kernel", upload_behind_kernel},
          {"copy-beside-download", upload_beside_download},
          {"copy-beside-team", upload_between_parallel_regions},
          {"copy-threads", fetch_on_every_core},
          {"copy-few", end_as_staging_starts},
          {"pin-few", pin_a_few_small_blocks}};
}
