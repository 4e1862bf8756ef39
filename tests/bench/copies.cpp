// Times copies between the host and the device. A request is KIND BYTES MILLISECONDS. Its figures are the
// times of a copy to the device and of one from it, and its result is a checksum.
//
// The kinds are cold (not in the CPU's cache), hot, fresh (never touched), pinned, rows (a cold 2D copy) and
// handled (cold, in a program with a fault handler). queued (pinned) and on-device (both ends) are queued in
// batches, where the host's time for each call shows. For pin-live and pin-cached, the two times are those of
// a first pinned allocation and of a fork after it.
//
// These are cold too: async, batch (one copy), parts (a batch of copies of 4 MiB), array (a 3D one),
// after-team (each copy follows a parallel region whose threads then spin) and paced (3 ms apart, and the
// time is that of the whole process's CPU). For register, the two times are those of pages never touched and
// of touched ones.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <numeric>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "tests/bench/sampling.h"
#include "tests/support/gpu.h"
#include "tests/support/team.h"

namespace {

// Several times any last-level cache.
constexpr std::size_t kColdBytes = kGiB;
constexpr std::size_t kRowBytes = 4000;
constexpr std::size_t kArraySide = 256;
constexpr std::size_t kSliceBytes = kArraySide * kArraySide * sizeof(float);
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
    if (!is_pinned() && kind_ != "hot" && kind_ != "fresh") places_ = kColdBytes / bytes;
    const CUDA_ARRAY3D_DESCRIPTOR shape{kArraySide,         kArraySide, bytes / kSliceBytes,
                                        CU_AD_FORMAT_FLOAT, 1,          0};
    if (kind_ == "array") OK(cuArray3DCreate(&array_, &shape));
    std::signal(SIGSEGV, kind_ == "handled" ? &_exit : SIG_DFL);
  }
  ~Load() {
    OK(cuMemFree(device_));
    OK(cuStreamDestroy(stream_));
    if (array_ != nullptr) OK(cuArrayDestroy(array_));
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
      std::optional<Team> team;
      if (kind_ == "after-team") team.emplace().run_region();
      const std::clock_t cpu_before = std::clock();
      const double taken = microseconds_of([&] { copy(host, to_host); });
      if (kind_ == "paced") sleep_ms(3);
      time += kind_ == "paced" ? static_cast<double>(std::clock() - cpu_before) : taken;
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
    } else if (kind_ == "batch" || kind_ == "parts") {
      copy_as_batch(to_host ? address_of(host) : device_, to_host ? device_ : address_of(host));
    } else if (kind_ == "async") {
      OK(to_host ? cuMemcpyDtoHAsync(host, device_, bytes_, nullptr)
                 : cuMemcpyHtoDAsync(device_, host, bytes_, nullptr));
    } else if (kind_ == "array") {
      copy_with_array(host, to_host);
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

  void copy_as_batch(CUdeviceptr to, CUdeviceptr from) const {
    const std::size_t part = kind_ == "parts" ? 4 * kMiB : bytes_;
    std::vector<std::size_t> sizes(bytes_ / part, part);
    std::vector<CUdeviceptr> tos;
    std::vector<CUdeviceptr> froms;
    for (std::size_t at = 0; at < bytes_; at += part) {
      tos.push_back(to + at);
      froms.push_back(from + at);
    }
    CUmemcpyAttributes attributes{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    std::size_t first = 0;
    OK(cuMemcpyBatchAsync(tos.data(), froms.data(), sizes.data(), sizes.size(), &attributes, &first, 1,
                          stream_));
    OK(cuStreamSynchronize(stream_));
  }

  void copy_with_array(char* host, bool to_host) const {
    CUDA_MEMCPY3D box{
        .WidthInBytes = kArraySide * sizeof(float), .Height = kArraySide, .Depth = bytes_ / kSliceBytes};
    box.srcMemoryType = to_host ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_HOST;
    box.dstMemoryType = to_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_ARRAY;
    box.srcHost = box.dstHost = host;
    box.srcArray = box.dstArray = array_;
    box.srcPitch = box.dstPitch = box.WidthInBytes;
    box.srcHeight = box.dstHeight = box.Height;
    OK(cuMemcpy3D(&box));
  }

  std::string kind_;
  std::size_t bytes_;
  CUdeviceptr device_;
  CUstream stream_ = create_stream();
  CUarray array_ = nullptr;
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

Answer register_twice(std::size_t bytes) {
  char* const memory = map_memory(bytes);
  Figures figures;
  for (const char* name : {"untouched", "touched"}) {
    figures[name] = microseconds_of([&] { OK(cuMemHostRegister(memory, bytes, 0)); });
    OK(cuMemHostUnregister(memory));
  }
  munmap(memory, bytes);
  return {figures};
}

// A step is an upload and a parallel region, with a thread on each of the process's cores.
Answer steps_of_a_team(std::size_t bytes, std::chrono::milliseconds length) {
  const std::vector<char> host(bytes, 1);
  const CUdeviceptr block = allocate(bytes);
  Team team;
  double worst = 0;
  Figures figures = mean_time(
      1,
      [&] {
        worst = std::max(worst, microseconds_of([&] {
                           OK(cuMemcpyHtoD(block, host.data(), bytes));
                           team.run_region();
                         }));
      },
      length);
  figures["worst step"] = worst;
  OK(cuMemFree(block));
  return {figures};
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
    if (kind == "register") return register_twice(bytes);
    if (kind == "steps") return steps_of_a_team(bytes, std::chrono::milliseconds(milliseconds));
    Load load(kind, bytes);
    const double to_device = load.microseconds(false, std::chrono::milliseconds(milliseconds));
    const double to_host = load.microseconds(true, std::chrono::milliseconds(milliseconds));
    return {{{"to GPU", to_device}, {"from GPU", to_host}}, static_cast<long long>(load.checksum())};
  });
}
