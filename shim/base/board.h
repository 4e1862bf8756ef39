// How one user's cupool processes on a machine share a card's allowance and ask each other for memory.
//
// They share a System V segment that only that user can attach. Each process has a seat in it for every GPU
// that it uses. This needs no file, descriptor, signal or port, and no process ever holds a lock on it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <span>

#include "pool/reclaim/neighbours.h"

namespace cupool {

// Names a GPU in every process, whatever its ordinal there. Never 0.
using Card = std::uint64_t;

// What a process shows the others on its card.
struct Notice {
  // Only device segments can be counted as free memory. The other two have to go back for that.
  enum Part : std::uint8_t { kDevice, kManaged, kDefaultPool, kParts };

  std::atomic<Bytes> claim;  // On the allowance.
  std::array<std::atomic<Bytes>, kParts> releasable;
};

// Takes a seat if need be. Null if there is no board to be had.
Notice* own_notice(Card card);
// A stopped process counts, since it still holds its memory.
void for_each_neighbour(Card card, const std::function<void(const Notice&)>& visit);
// False for a neighbour that is known to be stopped or dead.
bool may_answer(const Notice& notice);

// Asks everyone else on the card to empty their caches, until the deadline. Says whether the failed call is
// worth making again. All rounds for one call have the same deadline.
bool ask_neighbours_on(Card card, Asking asking, Nanoseconds deadline);

// For the one listening thread: keeps a seat for each card, waits a while for requests, and answers them.
// `give` says whether it gave anything back. False if there is no board to be had.
bool attend_board(std::span<const Card> cards, const std::function<bool(Card, Asking)>& give);
// Ends the wait of attend_board(), or the next one.
void wake_attendant();
// The last process to leave removes the board.
void leave_board();

}  // namespace cupool
