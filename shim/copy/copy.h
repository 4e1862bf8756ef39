// A copy between the host and a device as a box of bytes, and its division into chunks. 1D and 2D copies are
// flat boxes.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "pool/base/address.h"

namespace cupool {

enum class Direction : std::uint8_t { to_device, to_host };

struct Extent {
  Bytes width = 0;
  Bytes height = 1;
  Bytes depth = 1;

  [[nodiscard]] Bytes bytes() const { return width * height * depth; }
  [[nodiscard]] bool flat() const { return height == 1 && depth == 1; }
};

// Where a box lies in one memory.
struct Side {
  Address base = 0;
  Bytes pitch = 0;  // From one row to the next.
  Bytes rows = 0;   // From one slice to the next.

  [[nodiscard]] Address at(Bytes x, Bytes y, Bytes z) const { return base + (z * rows + y) * pitch + x; }
  // From its first byte to its last.
  [[nodiscard]] Range span(Extent extent) const {
    return {base, at(extent.width, extent.height - 1, extent.depth - 1) - base};
  }
};

struct Copy {
  Direction direction = Direction::to_device;
  Side host;
  Side device;
  Extent extent;
  // If the device's side is in an array, `device` counts bytes from the array's start, as if it were linear.
  void* array = nullptr;
  Bytes element_bytes = 1;

  // Joins the slices and rows that follow each other without a gap on both sides.
  [[nodiscard]] Copy simplified() const {
    Copy copy = *this;
    if (array != nullptr) return copy;
    Extent& size = copy.extent;
    if (host.rows == size.height && device.rows == size.height)
      size = {size.width, size.height * size.depth, 1};
    if (size.depth == 1 && host.pitch == size.width && device.pitch == size.width) size = {size.bytes()};
    return copy;
  }
};

// Each chunk is a part of a row, or whole rows of one slice, or whole slices, so one transfer moves it.
class Chunks {
 public:
  Chunks(const Copy& copy, Bytes most_bytes) : copy_(copy) {
    const Extent& whole = copy.extent;
    step_.width = std::min(whole.width, most_bytes);
    step_.height = std::clamp<Bytes>(most_bytes / whole.width, 1, whole.height);
    step_.depth = std::clamp<Bytes>(most_bytes / (whole.width * whole.height), 1, whole.depth);
    const auto steps = [](Bytes length, Bytes step) { return round_up(length, step) / step; };
    counts_ = {steps(whole.width, step_.width), steps(whole.height, step_.height),
               steps(whole.depth, step_.depth)};
  }

  [[nodiscard]] std::uint64_t count() const { return counts_.bytes(); }
  [[nodiscard]] Copy at(std::uint64_t number) const {
    const Range x = part_of(copy_.extent.width, step_.width, number % counts_.width);
    const Range y = part_of(copy_.extent.height, step_.height, number / counts_.width % counts_.height);
    const Range z = part_of(copy_.extent.depth, step_.depth, number / counts_.width / counts_.height);
    Copy chunk = copy_;
    chunk.host.base = copy_.host.at(x.base, y.base, z.base);
    chunk.device.base = copy_.device.at(x.base, y.base, z.base);
    chunk.extent = {x.size, y.size, z.size};
    return chunk;
  }

 private:
  // A short last part takes half of the one before it. The driver sends a small upload the way of kernels,
  // where it can wait for other streams and other processes.
  static Range part_of(Bytes length, Bytes step, Bytes number) {
    const auto start_of = [&](Bytes part) {
      const Bytes start = std::min(part * step, length);
      return start != length && length - start < step / 2 ? start - step / 2 : start;
    };
    return {start_of(number), start_of(number + 1) - start_of(number)};
  }

  Copy copy_;
  Extent step_;
  Extent counts_;
};

// The chunks of several copies, one after the other.
class ChunkSequence {
 public:
  ChunkSequence(std::span<const Copy> copies, Bytes most_bytes) {
    for (const Copy& copy : copies) {
      parts_.push_back({count_, Chunks(copy, most_bytes)});
      count_ += parts_.back().chunks.count();
    }
  }

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] Copy at(std::uint64_t number) const {
    const Part& part = *std::prev(std::ranges::upper_bound(parts_, number, {}, &Part::first));
    return part.chunks.at(number - part.first);
  }

 private:
  struct Part {
    std::uint64_t first;
    Chunks chunks;
  };

  std::vector<Part> parts_;
  std::uint64_t count_ = 0;
};

}  // namespace cupool
