// A job that any number of threads take pieces from. The pieces come in chunks, which the job's owner allows
// and collects in order.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>

namespace cupool {

// Helpers may still look at it after a job has ended, so it is never destroyed.
class Pieces {
 public:
  // How many chunks may be allowed and not yet collected.
  static constexpr std::size_t kWindow = 16;

  struct Job {
    // False fails the job. A helper may still be in it after a job has been abandoned.
    std::function<bool(std::uint64_t chunk, std::uint64_t piece)> do_piece;
    std::uint64_t chunks = 0;
    std::uint64_t pieces_per_chunk = 0;
  };

  // These are for the one thread that owns the job.
  void open(Job job);
  // The pieces of the first so many chunks may be taken.
  void allow(std::uint64_t chunks) { allowed_ = chunks * job_.pieces_per_chunk; }
  // True once, when all of the chunk's pieces are done.
  bool collect(std::uint64_t chunk);
  [[nodiscard]] bool failed() const { return failed_.load(); }
  // No piece is taken after this.
  void close();
  // After close(): whether every piece that was taken is done.
  [[nodiscard]] bool is_settled() const;

  // False if there is none to take now.
  bool do_a_piece();
  // Whether there is one to take, now or once it is allowed.
  [[nodiscard]] bool has_more() const { return (ticket_.load() & kPieceMask) < total_.load(); }

 private:
  // The ticket holds the next piece's number. Its high bits count jobs, so that a late helper takes nothing.
  static constexpr int kPieceBits = 40;
  static constexpr std::uint64_t kPieceMask = (std::uint64_t{1} << kPieceBits) - 1;
  struct alignas(64) Count {
    std::atomic<std::uint64_t> pieces = 0;
  };

  Job job_;
  std::uint64_t collected_ = 0;
  std::uint64_t taken_ = 0;  // Known once the job is closed.
  alignas(64) std::atomic<std::uint64_t> ticket_ = 0;
  std::atomic<std::uint64_t> allowed_ = 0;
  std::atomic<std::uint64_t> total_ = 0;
  std::atomic<bool> failed_ = false;
  std::array<Count, kWindow> done_{};
};

}  // namespace cupool
