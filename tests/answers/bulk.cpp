// Large batches, copies with arrays, small uploads and registrations, which cupool shares out among its
// helpers.
#include <sys/mman.h>

#include <algorithm>
#include <numeric>

#include "tests/answers/answers.h"

namespace {

using Words = std::vector<std::uint32_t>;
// Enough for cupool to have started staging, and to have tried the driver's way too.
constexpr unsigned kRounds = 6;

Words numbered(std::size_t bytes, unsigned round) {
  Words words(bytes / sizeof(std::uint32_t));
  std::iota(words.begin(), words.end(), round << 28);
  return words;
}

CUdeviceptr start_of(const Words& words) { return reinterpret_cast<CUdeviceptr>(words.data()); }

struct Batch {
  void add(CUdeviceptr its_to, CUdeviceptr its_from, std::size_t bytes) {
    to.push_back(its_to);
    from.push_back(its_from);
    sizes.push_back(bytes);
  }
  // The copies from the third on have other attributes.
  CUresult submit(CUstream stream, CUmemcpySrcAccessOrder order = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM) {
    std::array<CUmemcpyAttributes, 2> attributes{};
    attributes[0].srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
    attributes[1].srcAccessOrder = order;
    std::array<std::size_t, 2> firsts{0, 2};
    return cuMemcpyBatchAsync(to.data(), from.data(), sizes.data(), to.size(), attributes.data(),
                              firsts.data(), to.size() > 2 ? 2 : 1, stream);
  }

  std::vector<CUdeviceptr> to;
  std::vector<CUdeviceptr> from;
  std::vector<std::size_t> sizes;
};

// An array of floats, and a box in it that touches none of its faces.
struct Volume {
  static constexpr CUextent3D kWhole{300, 260, 130};
  static constexpr CUextent3D kBox{290, 251, 125};
  static constexpr CUoffset3D kAt{3, 5, 2};
  static constexpr std::size_t kBoxBytes = kBox.width * kBox.height * kBox.depth * sizeof(float);

  Volume() {
    const CUDA_ARRAY3D_DESCRIPTOR shape{kWhole.width, kWhole.height, kWhole.depth, CU_AD_FORMAT_FLOAT, 1, 0};
    OK(cuArray3DCreate(&array, &shape));
  }

  CUresult copy(Words& words, bool upload, CUoffset3D at, CUextent3D extent, CUstream stream) const {
    const std::size_t width = extent.width * sizeof(float);
    const std::size_t x = at.x * sizeof(float);
    CUDA_MEMCPY3D box{.WidthInBytes = width, .Height = extent.height, .Depth = extent.depth};
    const auto in_array = std::tuple(CU_MEMORYTYPE_ARRAY, array, x, at.y, at.z);
    const auto on_host = std::tuple(CU_MEMORYTYPE_HOST, words.data(), width, extent.height);
    if (upload) {
      std::tie(box.srcMemoryType, box.srcHost, box.srcPitch, box.srcHeight) = on_host;
      std::tie(box.dstMemoryType, box.dstArray, box.dstXInBytes, box.dstY, box.dstZ) = in_array;
    } else {
      std::tie(box.srcMemoryType, box.srcArray, box.srcXInBytes, box.srcY, box.srcZ) = in_array;
      std::tie(box.dstMemoryType, box.dstHost, box.dstPitch, box.dstHeight) = on_host;
    }
    return stream != nullptr ? cuMemcpy3DAsync(&box, stream) : cuMemcpy3D(&box);
  }

  // The array holds `box` at its place, and zeros around it.
  void expect_to_hold(const Words& box) const {
    Words found(kWhole.width * kWhole.height * kWhole.depth, 1);
    Words expected(found.size());
    OK(copy(found, false, {}, kWhole, nullptr));
    for (std::size_t row = 0; row < kBox.height * kBox.depth; ++row) {
      const std::size_t place =
          ((kAt.z + row / kBox.height) * kWhole.height + kAt.y + row % kBox.height) * kWhole.width + kAt.x;
      std::copy_n(&box[row * kBox.width], kBox.width, &expected[place]);
    }
    EXPECT(found == expected);
  }

  void clear() const {
    Words zeros(kWhole.width * kWhole.height * kWhole.depth);
    OK(copy(zeros, true, {}, kWhole, nullptr));
    OK(cuCtxSynchronize());
  }

  CUarray array = nullptr;
};

char* map_untouched(std::size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT(memory != MAP_FAILED);
  return static_cast<char*>(memory);
}

}  // namespace

CASE(a_batch_moves_each_of_its_copies) {
  constexpr std::array kSizes{9 * kMiB + 4, 300 * kKiB, 20 * kMiB, 2 * kMiB, 6 * kMiB - 8};
  const std::size_t bytes = std::accumulate(kSizes.begin(), kSizes.end(), std::size_t{0});
  const CUdeviceptr block = allocate(bytes);
  const CUdeviceptr pinned = allocate(3 * kKiB, Memory::pinned);
  const CUdeviceptr small = allocate(3 * kKiB);
  CUstream stream = create_stream();
  for (unsigned round = 0; round < kRounds; ++round) {
    const Words sent = numbered(bytes, round);
    const Words back(sent.size());
    std::memset(pointer_to(pinned), static_cast<int>(round), 3 * kKiB);
    Batch up;
    Batch down;
    for (std::size_t at = 0, number = 0; number < kSizes.size(); at += kSizes.at(number++)) {
      up.add(block + at, start_of(sent) + at, kSizes.at(number));
      down.add(start_of(back) + at, block + at, kSizes.at(number));
      if (number % 2 == 0) up.add(small + number / 2 * kKiB, pinned, kKiB);
    }
    const auto order = static_cast<CUmemcpySrcAccessOrder>(1 + round % 3);
    for (Batch* batch : {&up, &down}) {
      OK(batch->submit(stream, order));
      OK(cuStreamSynchronize(stream));
    }
    EXPECT(back == sent);
    EXPECT(holds_only(small, 3 * kKiB, static_cast<int>(round)));
    EXPECT_EQ(up.submit(nullptr), CUDA_ERROR_INVALID_VALUE);
  }
}

CASE(a_batch_follows_the_work_on_its_stream) {
  constexpr std::size_t kBytes = 64 * kMiB;
  const Kernels kernels;
  const CUdeviceptr block = allocate(kBytes);
  CUstream stream = create_stream();
  for (unsigned round = 1; round <= kRounds; ++round) {
    const Words back(kBytes / sizeof(std::uint32_t));
    kernels.delay(stream, 5ms);
    OK(cuMemsetD8Async(block, static_cast<unsigned char>(round), kBytes, stream));
    Batch down;
    const std::size_t part = round % 2 == 0 ? kBytes : kBytes / 8;
    for (std::size_t at = 0; at < kBytes; at += part) down.add(start_of(back) + at, block + at, part);
    OK(down.submit(stream));
    OK(cuStreamSynchronize(stream));
    EXPECT(all_are(back.data(), kBytes, static_cast<int>(round)));
  }
}

CASE(a_box_reaches_its_place_in_an_array) {
  const Volume volume;
  volume.clear();
  CUstream stream = create_stream();
  for (unsigned round = 0; round < kRounds; ++round) {
    Words sent = numbered(Volume::kBoxBytes, round);
    Words back(sent.size());
    OK(volume.copy(sent, true, Volume::kAt, Volume::kBox, round % 2 == 0 ? stream : nullptr));
    OK(volume.copy(back, false, Volume::kAt, Volume::kBox, round % 2 == 0 ? stream : nullptr));
    OK(cuCtxSynchronize());
    EXPECT(back == sent);
    // A box that leaves the array writes nothing.
    EXPECT_EQ(volume.copy(back, true, {0, 0, 6}, Volume::kBox, nullptr), CUDA_ERROR_INVALID_VALUE);
    volume.expect_to_hold(sent);
  }
  OK(cuArrayDestroy(volume.array));
}

CASE(a_batch_of_boxes_moves_each_of_them) {
  const Volume volume;
  volume.clear();
  const CUdeviceptr block = allocate(2 * Volume::kBoxBytes);
  CUstream stream = create_stream();
  const auto pointer = [](CUdeviceptr address, std::size_t row_length = 0) {
    return CUmemcpy3DOperand{CU_MEMCPY_OPERAND_TYPE_POINTER, {.ptr = {address, row_length, 0, {}}}};
  };
  const CUmemcpy3DOperand in_array{CU_MEMCPY_OPERAND_TYPE_ARRAY, {.array = {volume.array, Volume::kAt}}};
  const CUextent3D in_bytes{Volume::kBox.width * sizeof(float), Volume::kBox.height, Volume::kBox.depth};
  const CUmemcpy3DOperand spread = pointer(block, 2 * in_bytes.width);
  constexpr auto kOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  for (unsigned round = 0; round < kRounds; ++round) {
    const Words sent = numbered(Volume::kBoxBytes, round);
    const Words back(sent.size());
    std::array<CUDA_MEMCPY3D_BATCH_OP, 2> up{{{pointer(start_of(sent)), in_array, Volume::kBox, kOrder, 0},
                                              {pointer(start_of(sent)), spread, in_bytes, kOrder, 0}}};
    CUDA_MEMCPY3D_BATCH_OP down{spread, pointer(start_of(back)), in_bytes, kOrder, 0};
    OK(cuMemcpy3DBatchAsync(up.size(), up.data(), 0, stream));
    OK(cuStreamSynchronize(stream));
    OK(cuMemcpy3DBatchAsync(1, &down, 0, stream));
    OK(cuStreamSynchronize(stream));
    EXPECT(back == sent);
    volume.expect_to_hold(sent);
  }
}

CASE(registering_changes_no_byte) {
  constexpr std::size_t kBytes = 96 * kMiB;
  char* const memory = map_untouched(kBytes);
  std::memset(memory + kMiB, 7, 5 * kMiB);
  OK(cuMemHostRegister(memory + 100, kBytes - 200, 0));
  EXPECT(all_are(memory, kMiB, 0) && all_are(memory + kMiB, 5 * kMiB, 7) &&
         all_are(memory + 6 * kMiB, 90 * kMiB, 0));
  OK(cuMemHostUnregister(memory + 100));
}

// The driver refuses it, and the simulated one does not look. Neither raises a signal.
CASE(registering_a_range_with_a_closed_page_raises_no_signal) {
  constexpr std::size_t kBytes = 96 * kMiB;
  // MADV_GUARD_INSTALL of Linux 6.13. An older kernel leaves the page open.
  constexpr int kGuard = 102;
  for (const int rights : {PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE}) {
    char* const memory = map_untouched(kBytes);
    OK(mprotect(memory + 41 * kMiB, 64 * kKiB, rights));
    if ((rights & PROT_WRITE) != 0) madvise(memory + 41 * kMiB, 64 * kKiB, kGuard);
    if (cuMemHostRegister(memory, kBytes, 0) == CUDA_SUCCESS) OK(cuMemHostUnregister(memory));
    EXPECT(all_are(memory, 41 * kMiB, 0));
  }
}

// The driver takes it into a buffer, so the source can be reused while the stream is still held up.
CASE(a_small_upload_returns_before_its_stream_has_come_to_it) {
  constexpr std::size_t kBytes = 700 * kKiB;
  const Kernels kernels;
  const SharedWord flag;
  const CUdeviceptr block = allocate(kBytes);
  CUstream stream = create_stream();
  std::vector<char> source(kBytes);
  for (char round = 1; round < 120; ++round) {
    flag.set(0);
    kernels.spin(stream, flag.address());
    std::ranges::fill(source, round);
    OK(cuMemcpyHtoDAsync(block, source.data(), kBytes, stream));
    std::ranges::fill(source, 0);
    EXPECT_EQ(cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    flag.set(1);
    EXPECT(holds_only(block, kBytes, round, stream));
  }
}

// Their own stream is idle, but an upload behind a waiting kernel may be ahead of them in the copy engine.
CASE(small_uploads_return_before_the_copy_engine_has_come_to_them) {
  constexpr std::size_t kBytes = 700 * kKiB;
  const Kernels kernels;
  const SharedWord flag;
  const std::array blocks{allocate(kBytes), allocate(kBytes), allocate(kBytes)};
  const CUdeviceptr pinned = allocate(kBytes, Memory::pinned);
  CUstream held = create_stream();
  const std::array streams{create_stream(), create_stream()};
  std::vector<char> source(kBytes);
  for (char round = 1; round < 100; ++round) {
    const bool holds = round % 8 == 0;
    flag.set(holds ? 0 : 1);
    if (holds) {
      kernels.spin(held, flag.address());
      OK(cuMemcpyHtoDAsync(blocks.back(), pointer_to(pinned), kBytes, held));
    }
    for (std::size_t at = 0; at < streams.size(); ++at) {
      std::ranges::fill(source, static_cast<char>(round + static_cast<char>(at)));
      OK(cuMemcpyHtoDAsync(blocks.at(at), source.data(), kBytes, streams.at(at)));
    }
    std::ranges::fill(source, 0);
    if (holds) EXPECT_EQ(cuStreamQuery(held), CUDA_ERROR_NOT_READY);
    flag.set(1);
    OK(cuCtxSynchronize());
    for (std::size_t at = 0; at < streams.size(); ++at)
      EXPECT(holds_only(blocks.at(at), kBytes, round + static_cast<int>(at)));
  }
}
