#include "shim/copy/host_work.h"

#include <sys/mman.h>
#include <unistd.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include <cstring>

#include "shim/base/pages.h"

namespace cupool {
namespace {

// In a shorter run, the fence at the end costs more than the stores save.
constexpr Bytes kShortestPastCache = 2 * kKiB;

// The link is only half as fast on lines that lie in a core's cache, and such stores need not read the line
// first.
void copy_past_cache(char* to, const char* from, Bytes bytes) {
#ifdef __x86_64__
  constexpr Bytes kLine = 64;
  // The processor's own prefetching stops at the end of each page, which costs a sixth of the speed.
  constexpr Bytes kReadAhead = 2 * kKiB;
  const Bytes head = std::min(bytes, round_up(as_address(to), kLine) - as_address(to));
  const Bytes end = head + (bytes - head) / kLine * kLine;
  std::memcpy(to, from, head);
  for (Bytes line = head; line < end; line += kLine) {
    if (line + kReadAhead < end) __builtin_prefetch(from + line + kReadAhead, 0, 2);
    for (Bytes at = line; at < line + kLine; at += sizeof(__m128i))
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
  std::memcpy(to + end, from + end, bytes - end);
  _mm_sfence();
#else
  std::memcpy(to, from, bytes);
#endif
}

}  // namespace

bool can_map_first() {
  static const bool can = map_pages({as_address(&can), 1}, false);
  return can;
}

// In the ring, a chunk's rows lie end to end, and a piece is a run of those bytes.
bool HostWork::move(std::uint64_t chunk, std::uint64_t piece) const {
  const Copy copy = chunks.at(chunk);
  const Extent& extent = copy.extent;
  const bool to_host = copy.direction == Direction::to_host;
  const auto on_host = [&](Bytes at) {
    const Bytes row = at / extent.width;
    return copy.host.at(at % extent.width, row % extent.height, row / extent.height);
  };
  const Bytes begin = piece * piece_bytes;
  const Bytes end = std::min(begin + piece_bytes, extent.bytes());
  if (begin >= end) return true;
  if (maps_each_piece && !map_pages({on_host(begin), on_host(end - 1) + 1 - on_host(begin)}, to_host))
    return false;

  for (Bytes at = begin, bytes = 0; at < end; at += bytes) {
    bytes = std::min(end - at, extent.width - at % extent.width);
    char* const own = static_cast<char*>(as_pointer(on_host(at)));
    char* const staged = static_cast<char*>(as_pointer(slot_of(chunk) + at));
    char* const to = to_host ? own : staged;
    const char* const from = to_host ? staged : own;
    if (bytes >= kShortestPastCache) {
      copy_past_cache(to, from, bytes);
    } else {
      std::memcpy(to, from, bytes);
    }
  }
  return true;
}

}  // namespace cupool
