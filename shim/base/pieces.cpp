#include "shim/base/pieces.h"

#include <algorithm>

namespace cupool {

void Pieces::open(Job job) {
  job_ = std::move(job);
  collected_ = taken_ = 0;
  failed_ = false;
  for (Count& count : done_) count.pieces = 0;
  total_ = job_.chunks * job_.pieces_per_chunk;
}

bool Pieces::collect(std::uint64_t chunk) {
  std::atomic<std::uint64_t>& pieces = done_.at(chunk % kWindow).pieces;
  if (pieces.load() != job_.pieces_per_chunk || failed()) return false;
  collected_ += pieces.exchange(0);
  return true;
}

void Pieces::close() {
  allowed_ = 0;
  total_ = 0;
  // A signal handler may close the job as well.
  taken_ += ticket_.exchange((ticket_.load() | kPieceMask) + 1) & kPieceMask;
}

bool Pieces::is_settled() const {
  std::uint64_t pieces = collected_;
  for (const Count& count : done_) pieces += count.pieces.load();
  return pieces == taken_;
}

bool Pieces::do_a_piece() {
  std::uint64_t ticket = ticket_.load();
  do {
    if ((ticket & kPieceMask) >= std::min(allowed_.load(), total_.load())) return false;
  } while (!ticket_.compare_exchange_weak(ticket, ticket + 1));
  const std::uint64_t chunk = (ticket & kPieceMask) / job_.pieces_per_chunk;
  if (!job_.do_piece(chunk, (ticket & kPieceMask) % job_.pieces_per_chunk)) failed_ = true;
  ++done_.at(chunk % kWindow).pieces;
  return true;
}

}  // namespace cupool
