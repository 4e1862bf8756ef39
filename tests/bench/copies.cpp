// Times copies between the host and the device. A request is KIND BYTES MILLISECONDS. Its figures are the
// times of a copy to the device and of one from it, and its result is a checksum.
//
// The kinds are cold (not in the CPU's cache), hot, fresh (never touched), pinned, rows (a cold 2D copy) and
// handled (cold, in a program with a fault handler). queued (pinned) and on-device (both ends) are queued in
// batches, where the host's time for each call shows. For pin-live and pin-cached, the two times are those of
// a first pinned allocation and of a fork after it.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

#include "tests/bench/sampling.h"
#include "tests/support/gpu.h"

namespace {

// Several times any last-level cache.
constexpr std::size_t kColdBytes = kGiB;
constexpr std::size_t kRowBytes = 4000;
// Enough to hide the synchronization after them.
constexpr int kQueuedCopies = 64;

char* map_memory(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(memory != MAP_FAILED);
  return static_cast<char*>(memory);
}

char* numbered(char* memory, std::size_t bytes) {
  auto* words = reinterpret_cast<std::uint64_t*>(memory);
  std::iota(words, words + bytes / sizeof(*words), std::uint64_t{1});
  return memory;
}

template <typename Work>
double microseconds_of(Work work) {
  const auto start = Clock::now();
  work();
  return microseconds_since(start);
}

class Load {
 public:
  Load(std::string kind, std::size_t bytes)
      : kind_(std::move(kind)), bytes_(bytes), device_(allocate(2 * bytes)) {
    static char* const pageable = numbered(map_memory(kColdBytes), kColdBytes);
    host_ = is_pinned() ? pointer_to(allocate(bytes, Memory::pinned)) : pageable;
    if (kind_ == "cold" || kind_ == "rows" || kind_ == "handled") places_ = kColdBytes / bytes;
    std::signal(SIGSEGV, kind_ == "handled" ? &_exit : SIG_DFL);
  }
  ~Load() {
    OK(cuMemFree(device_));
    if (is_pinned()) OK(cuMemFreeHost(host_));
  }
  Load(const Load&) = delete;
  Load& operator=(const Load&) = delete;

  // The mean of a copy or a batch, so that the copies on which cupool tries the slower way count too.
  double microseconds(bool to_host, std::chrono::milliseconds length) {
    static std::size_t next_place = 0;
    double time = 0;
    int copies = 0;
    for (const auto end = Clock::now() + length; copies == 0 || Clock::now() < end; ++copies) {
      char* const fresh = kind_ == "fresh" && to_host ? map_memory(bytes_) : nullptr;
      char* const host = fresh != nullptr ? fresh : host_ + next_place++ % places_ * bytes_;
      time += microseconds_of([&] { copy(host, to_host); });
      if (fresh != nullptr) munmap(fresh, bytes_);
    }
    return time / copies;
  }

  // Of known bytes, after a trip to the device and back.
  std::uint64_t checksum() {
    copy(numbered(host_, bytes_), false);
    std::fill_n(host_, bytes_, 0);
    copy(host_, true);
    const auto* words = reinterpret_cast<const std::uint64_t*>(host_);
    return std::accumulate(words, words + bytes_ / sizeof(*words), std::uint64_t{0},
                           [](auto sum, auto word) { return sum * 31 + word; });
  }

 private:
  [[nodiscard]] bool is_pinned() const {
    return kind_ == "pinned" || kind_ == "queued" || kind_ == "on-device";
  }

  void copy(char* host, bool to_host) const {
    if (kind_ == "queued" || kind_ == "on-device") {
      for (int queued = 0; queued < kQueuedCopies; ++queued) {
        const bool with_host = kind_ == "queued" || queued == (to_host ? kQueuedCopies - 1 : 0);
        const CUdeviceptr other = with_host ? address_of(host) : device_ + bytes_;
        const bool outwards = to_host || !with_host;
        OK(cuMemcpyAsync(outwards ? other : device_, outwards ? device_ : other, bytes_, nullptr));
      }
    } else if (kind_ == "rows") {
      constexpr std::size_t kDevicePitch = 4096;
      CUDA_MEMCPY2D rows{};
      rows.srcMemoryType = rows.dstMemoryType = CU_MEMORYTYPE_UNIFIED;
      rows.srcDevice = to_host ? device_ : address_of(host);
      rows.srcPitch = to_host ? kDevicePitch : kRowBytes;
      rows.dstDevice = to_host ? address_of(host) : device_;
      rows.dstPitch = to_host ? kRowBytes : kDevicePitch;
      rows.WidthInBytes = kRowBytes;
      rows.Height = bytes_ / kRowBytes;
      OK(cuMemcpy2D(&rows));
    } else {
      OK(to_host ? cuMemcpyDtoH(host, device_, bytes_) : cuMemcpyHtoD(device_, host, bytes_));
    }
    OK(cuStreamSynchronize(nullptr));
  }

  std::string kind_;
  std::size_t bytes_;
  CUdeviceptr device_;
  char* host_ = nullptr;
  std::size_t places_ = 1;
};

Answer pin_and_fork(std::size_t bytes, bool only_cached) {
  CUdeviceptr block = 0;
  const double pin = microseconds_of([&] { block = allocate(bytes, Memory::pinned); });
  if (only_cached) {
    // cupool keeps a block this large once it has been asked for again.
    OK(release(block, Memory::pinned));
    OK(release(allocate(bytes, Memory::pinned), Memory::pinned));
  }
  std::array<double, 3> forks{};
  for (double& time : forks) {
    time = microseconds_of([] {
      if (fork() == 0) _exit(0);
    });
    wait(nullptr);
  }
  std::ranges::sort(forks);
  return {{{"pin", pin}, {"fork", forks[1]}}};
}

}  // namespace

int main() {
  use_primary_context();
  answer_requests([](const std::string& request) -> Answer {
    std::string kind;
    std::size_t bytes = 0;
    int milliseconds = 0;
    std::istringstream(request) >> kind >> bytes >> milliseconds;
    if (kind.starts_with("pin-")) return pin_and_fork(bytes, kind == "pin-cached");
    Load load(kind, bytes);
    const double to_device = load.microseconds(false, std::chrono::milliseconds(milliseconds));
    const double to_host = load.microseconds(true, std::chrono::milliseconds(milliseconds));
    return {{{"to GPU", to_device}, {"from GPU", to_host}}, static_cast<long long>(load.checksum())};
  });
}
