#include "shim/copy/transfer.h"

#include <bit>
#include <memory>

#include "shim/base/pages.h"
#include "shim/copy/description.h"
#include "shim/interpose/driver.h"

namespace cupool {
namespace {

HostWork plan_for(std::span<const Copy> copies, const Staging& staging) {
  // Nothing overlaps the first chunk or the last, but each transfer has a fixed cost of a few microseconds.
  constexpr Bytes kFewestChunks = 4;
  // Below this, a second transfer costs more than the overlap saves. Half of it still goes to the copy
  // engine, while a small upload may wait behind other streams' kernels.
  constexpr Bytes kSmallestChunk = 256 * kKiB;
  // All helpers share one chunk, so that its transfer starts soon.
  constexpr Bytes kFewestPieces = 16;
  // The caller is back at the driver within a few microseconds.
  constexpr Bytes kLargestPiece = 32 * kKiB;
  // Page faults close together share a lock, so there the helpers are kept further apart.
  constexpr Bytes kPiecesPerFreshChunk = 4;
  // Small copies go round the whole ring too. It is only a hint, so threads share it loosely.
  static constinit std::atomic<Bytes> next_offset = 0;
  const Bytes chunk =
      std::clamp(std::bit_floor(staging.bytes / kFewestChunks), kSmallestChunk, HostWork::kLargestChunk);
  HostWork work{.chunks = ChunkSequence(copies, chunk),
                .ring = staging.ring,
                .chunk_bytes = chunk,
                .piece_bytes = staging.fresh_pages ? chunk / kPiecesPerFreshChunk
                                                   : std::min(chunk / kFewestPieces, kLargestPiece),
                .maps_each_piece = staging.maps_first && staging.fresh_pages,
                .first_offset = round_up(next_offset, chunk)};
  next_offset = work.slot_of(work.chunks.count()) - work.ring;
  return work;
}

// Only an upload may be `blocking`.
CUresult queue_chunk(const Copy& chunk, Address staged, CopyOrder order) {
  const auto [stream, blocking, is_batch, is_buffered] = order;
  const bool per_thread = stream == CU_STREAM_PER_THREAD;
  const Extent& extent = chunk.extent;
  const bool to_host = chunk.direction == Direction::to_host;
  const bool flat = extent.flat() && chunk.array == nullptr;
  if (flat && blocking)
    return (per_thread ? driver::cuMemcpyHtoD_v2_ptds : driver::cuMemcpyHtoD_v2)(
        chunk.device.base, as_pointer(staged), extent.width);
  if (flat) {
    return to_host
               ? driver::cuMemcpyDtoHAsync_v2(as_pointer(staged), chunk.device.base, extent.width, stream)
               : driver::cuMemcpyHtoDAsync_v2(chunk.device.base, as_pointer(staged), extent.width, stream);
  }
  const CUDA_MEMCPY3D box = describe(chunk, staged);
  if (blocking) return (per_thread ? driver::cuMemcpy3D_v2_ptds : driver::cuMemcpy3D_v2)(&box);
  return driver::cuMemcpy3DAsync_v2(&box, stream);
}

// Events of the current context, one for each chunk in flight.
class StreamMarks {
 public:
  StreamMarks(CUstream stream, const CopyUse& use) : stream_(stream), use_(use) {}
  ~StreamMarks() {
    for (CUevent event : events_) {
      if (event != nullptr && use_) driver::cuEventDestroy_v2(event);
    }
  }
  StreamMarks(const StreamMarks&) = delete;
  StreamMarks& operator=(const StreamMarks&) = delete;

  [[nodiscard]] CUstream stream() const { return stream_; }
  bool set(std::size_t mark) {
    CUevent& event = events_.at(mark);
    return (event != nullptr || driver::cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS) &&
           driver::cuEventRecord(event, stream_) == CUDA_SUCCESS;
  }
  [[nodiscard]] CUresult query(std::size_t mark) const { return driver::cuEventQuery(events_.at(mark)); }

 private:
  CUstream stream_;
  const CopyUse& use_;
  std::array<CUevent, Pieces::kWindow> events_{};
};

// A chunk is queued and lands, and is moved by the host either before or after that. Chunks go in order.
class Pipeline {
 public:
  Pipeline(std::span<const Copy> copies, CopyOrder order, const Staging& staging)
      : work_(std::make_shared<const HostWork>(plan_for(copies, staging))),
        to_host_(copies.front().direction == Direction::to_host),
        ends_blocking_(order.blocking && !to_host_),
        is_buffered_(order.is_buffered),
        marks_(order.stream, staging.use),
        staging_(staging) {}

  Transferred run() {
    Pieces& pieces = staging_.pieces;
    pieces.open(
        {[work = work_](std::uint64_t chunk, std::uint64_t piece) { return work->move(chunk, piece); },
         work_->chunks.count(), work_->chunk_bytes / work_->piece_bytes});
    // The helpers wake while the first chunk is on its way.
    staging_.crew.wake();
    bool healthy = true;
    for (Nanoseconds idle_since = 0; healthy && !is_done() && !has_waited_enough();) {
      while (pieces.collect(moved_)) ++moved_;
      healthy = staging_.use && queue_what_is_ready() && notice_landings() && allow_what_is_ready() &&
                !pieces.failed();
      staging_.crew.work_or_wait(pieces, idle_since);
    }
    if (staging_.use) staging_.crew.settle(pieces);
    if (!healthy) return Transferred::not_all;
    return is_done() ? Transferred::all : Transferred::on_its_way;
  }

 private:
  [[nodiscard]] bool is_done() const { return (to_host_ ? moved_ : landed_) == work_->chunks.count(); }

  // Another stream's upload can hold up the copy engine, and may itself wait for this thread.
  bool has_waited_enough() {
    // A free link lands the chunks of a buffered upload in half of this time.
    constexpr std::chrono::microseconds kLongestLanding(200);
    if (!is_buffered_ || queued_ != work_->chunks.count()) return false;
    if (lands_by_ == 0) lands_by_ = deadline_in(kLongestLanding);
    return monotonic_now() > lands_by_;
  }

  [[nodiscard]] std::uint64_t slots_free_up_to(std::uint64_t done) const {
    return std::min(work_->chunks.count(), done + Pieces::kWindow);
  }

  bool queue_what_is_ready() {
    for (const std::uint64_t ready = to_host_ ? slots_free_up_to(moved_) : moved_; queued_ < ready;
         ++queued_) {
      const CopyOrder order{marks_.stream(), ends_blocking_ && queued_ + 1 == work_->chunks.count()};
      if (queue_chunk(work_->chunks.at(queued_), work_->slot_of(queued_), order) != CUDA_SUCCESS)
        return false;
      if (order.blocking) {
        landed_ = queued_ + 1;
      } else if (!marks_.set(queued_ % Pieces::kWindow)) {
        return false;
      }
    }
    return true;
  }

  bool notice_landings() {
    CUresult result = CUDA_SUCCESS;
    while (landed_ < queued_ && (result = marks_.query(landed_ % Pieces::kWindow)) == CUDA_SUCCESS) ++landed_;
    return result == CUDA_SUCCESS || result == CUDA_ERROR_NOT_READY;
  }

  bool allow_what_is_ready() {
    for (const std::uint64_t ready = to_host_ ? landed_ : slots_free_up_to(landed_); allowed_ < ready;) {
      // Pages that are in memory are mapped several times faster by one thread than by many.
      const Copy chunk = work_->chunks.at(allowed_);
      if (staging_.maps_first && !work_->maps_each_piece &&
          !map_pages(chunk.host.span(chunk.extent), to_host_))
        return false;
      staging_.pieces.allow(++allowed_);
      staging_.crew.wake();
    }
    return true;
  }

  // Shared with the helpers, which may outlast a copy that is abandoned.
  const std::shared_ptr<const HostWork> work_;
  const bool to_host_;
  // The last chunk is then a blocking copy, which prints what kernels have printed.
  const bool ends_blocking_;
  const bool is_buffered_;
  Nanoseconds lands_by_ = 0;
  StreamMarks marks_;
  const Staging& staging_;
  // Each counts chunks.
  std::uint64_t allowed_ = 0;
  std::uint64_t moved_ = 0;
  std::uint64_t queued_ = 0;
  std::uint64_t landed_ = 0;
};

}  // namespace

Transferred transfer(std::span<const Copy> copies, CopyOrder order, const Staging& staging) {
  return Pipeline(copies, order, staging).run();
}

}  // namespace cupool
