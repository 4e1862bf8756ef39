#include "shim/life/neighbours.h"

#include <array>

#include "shim/base/board.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/base/worker.h"
#include "shim/caches/brokers.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

bool give_back(Card card, Asking asking) {
  Bytes released = 0;
  for_each_card([&](CardCaches& caches) {
    if (caches.device.card == card) released += caches.broker.answer(asking, uptime());
  });
  return released != 0;
}

std::chrono::milliseconds attend() {
  // The driver allows far fewer devices. A fixed list keeps the heartbeat off the program's heap.
  constexpr std::size_t kMostCards = 256;
  std::array<Card, kMostCards> cards{};
  std::size_t count = 0;
  for_each_card([&](const CardCaches& caches) {
    if (caches.device.card != 0 && count < kMostCards) cards.at(count++) = caches.device.card;
  });
  if (attend_board({cards.data(), count}, give_back)) return 0ms;
  log(LogLevel::info, "no System V shared memory to be had; other processes cannot ask this one for memory");
  return 1h;
}

constinit Worker attendant("cupool-share", &attend);
constinit std::atomic<bool> started = false;

}  // namespace

void answer_neighbours() {
  if (settings().pool != PoolMode::on || !settings().neighbours) return;
  if (started.exchange(true)) return wake_attendant();
  attendant.start();
}

void stop_answering_neighbours() {
  for_each_card([](CardCaches& card) { card.other_processes.withdraw(); });
  if (started.exchange(true)) attendant.stop(&wake_attendant);
  leave_board();
}

}  // namespace cupool
