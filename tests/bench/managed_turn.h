// One turn of a worker of the stage `managed`. Its request is LOAD BYTES. A wrong byte ends the worker.
#pragma once

#include <sstream>

#include "tests/bench/managed_work.h"
#include "tests/bench/sampling.h"

inline constexpr std::size_t kLargestBlock = 64 * kMiB;
// No load holds more than three such blocks. The rest is for a pool's slack.
inline constexpr std::size_t kMostHeld = 16 * kLargestBlock;

struct Request {
  std::string load;
  std::size_t bytes = 0;
};

// The driver grants more managed memory than there is, and paging it can stall the whole machine.
inline void exit_without_room(std::size_t bytes) {
  if (free_device_bytes() >= bytes) return;
  std::cerr << "the loads need " << bytes / kMiB << " MiB free on the card\n";
  std::exit(1);
}

inline Request begin_turn(const std::string& line) {
  Request request;
  std::istringstream(line) >> request.load >> request.bytes;
  EXPECT(request.bytes != 0 && request.bytes % kPieceBytes == 0 && request.bytes <= kLargestBlock);
  exit_without_room(kMostHeld);
  return request;
}

template <typename Step>
Answer time_steps(Work& work, Step step) {
  // Hundreds of the short steps. There are some 600 turns, so longer ones would add up.
  constexpr std::chrono::milliseconds kTurn(20);
  Answer answer{mean_time(1, step, kTurn)};
  work.check_every_byte(step);
  return answer;
}
