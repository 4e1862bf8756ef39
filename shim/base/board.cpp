#include "shim/base/board.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "pool/base/raise_to.h"
#include "pool/base/system.h"
#include "pool/base/wait.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/signals_held.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

// A sleeping process shows this often that it is alive.
constexpr auto kHeartbeat = 2s;
// A seat whose process has missed this many is free again.
constexpr auto kLongestSilence = 5 * kHeartbeat;
// Even on a crowded machine a running process hears within this time. One that does not is stopped or dead.
constexpr auto kLongestPickUp = 200ms;
// Each user's key is this plus their id. Another layout needs another number.
constexpr unsigned kFirstKey = 0xC1B0'01D1;

enum class RunState : std::uint8_t { may_run, stopped, dead };

struct alignas(64) Seat : Notice {
  std::atomic<std::uint64_t> owner;  // 0 if vacant.
  std::atomic<Card> card;
  std::atomic<pid_t> attendant;  // 0 until that thread has started.
  std::atomic<Nanoseconds> seen_at;
  std::atomic<Nanoseconds> unheard_since;
  // Requests are numbered: the last one made, the last one noticed and the last one dealt with.
  std::atomic<std::uint64_t> asked;
  std::atomic<std::uint64_t> heard;
  std::atomic<std::uint64_t> answered;
  std::atomic<std::uint64_t> gifts;    // Answers that gave something back.
  std::atomic<bool> wants_everything;  // One of the open requests does.
  // What another process last saw of this one in /proc.
  mutable std::atomic<Nanoseconds> looked_up_at;
  mutable std::atomic<RunState> run_state;

  [[nodiscard]] RunState state() const;
  [[nodiscard]] bool taken() const {
    return owner != 0 &&
           (monotonic_now() < seen_at + in_nanoseconds(kLongestSilence) || state() == RunState::stopped);
  }
};

// All zeros is an empty board.
struct Board {
  std::atomic<std::uint32_t> bell;
  std::atomic<std::uint32_t> seats_ever_used;
  std::array<Seat, 511> seats;  // Fills 64 KiB, and covers 8 GPUs with the most clients that MPS allows.

  std::span<Seat> used() {
    return std::span(seats).first(std::min<std::size_t>(seats_ever_used, seats.size()));
  }
};

// Held to attach a board or to take a seat. Everything else needs no lock, so a signal handler can leave.
constinit std::mutex mutex;
constinit std::atomic<int> attached_id = -1;
constinit std::atomic<Board*> attached = nullptr;
constinit bool has_left = false;
constinit std::atomic<bool> woken = false;

// A name is a process id below its namespace's number, since ids repeat between containers.
constexpr int kPidBits = 22;

std::uint64_t own_name() {
  static const std::uint64_t name = [] {
    struct stat pids {};
    const std::uint64_t space = stat("/proc/self/ns/pid", &pids) == 0 ? pids.st_ino : monotonic_now();
    return space << kPidBits | static_cast<std::uint64_t>(getpid());
  }();
  return name;
}

// Nothing is known of a process in another namespace. This runs inside the program's frees, so it uses no
// heap.
RunState look_up(std::uint64_t name, pid_t attendant) {
  if (name >> kPidBits != own_name() >> kPidBits) return RunState::may_run;
  const auto pid = static_cast<pid_t>(name % (1U << kPidBits));
  // The attendant is the thread that answers, and it also ends when its process calls exec.
  std::array<char, 64> path{};
  std::snprintf(path.data(), path.size(), "/proc/%d/task/%d/stat", pid, attendant != 0 ? attendant : pid);
  const NoCancellation uncancelled;
  const Descriptor file(open(path.data(), O_RDONLY | O_CLOEXEC));
  // The state follows the id and the thread's name, which is short and in brackets.
  std::array<char, 64> start{};
  const std::string_view status(start.data(), static_cast<std::size_t>(std::max<ssize_t>(
                                                  read(file.get(), start.data(), start.size()), 0)));
  const std::size_t at = status.rfind(") ");
  const char state = at != std::string_view::npos && at + 2 < status.size() ? status[at + 2] : 'X';
  if (state == 'T' || state == 't') return RunState::stopped;
  return state == 'Z' || state == 'X' ? RunState::dead : RunState::may_run;
}

RunState Seat::state() const {
  // Reading /proc takes several times as long as a query of the free memory, so a loop of those shares a
  // look.
  constexpr auto kGoodFor = 2ms;
  if (monotonic_now() > looked_up_at + in_nanoseconds(kGoodFor)) {
    run_state = look_up(owner, attendant);
    looked_up_at = monotonic_now();
  }
  return run_state;
}

bool is_neighbour(const Seat& seat, Card card) {
  return seat.card == card && seat.owner != own_name() && seat.taken();
}

bool is_own(int id) {
  shmid_ds status{};
  return shmctl(id, IPC_STAT, &status) == 0 && status.shm_segsz == sizeof(Board) &&
         status.shm_perm.cuid == geteuid() && status.shm_perm.uid == geteuid() &&
         (status.shm_perm.mode & 077) == 0;
}

// A board that has been removed is replaced. It stays mapped, since another thread may be reading it.
Board* current_board(bool create) {
  const int id =
      shmget(static_cast<key_t>(kFirstKey + geteuid()), sizeof(Board), create ? IPC_CREAT | 0600 : 0);
  if (id < 0) return nullptr;
  if (id == attached_id) return attached;
  const LockedWithoutSignals lock(mutex);
  if (id == attached_id) return attached;
  void* memory = is_own(id) ? shmat(id, nullptr, 0) : MAP_FAILED;
  if (memory == MAP_FAILED) return nullptr;
  attached = static_cast<Board*>(memory);
  attached_id = id;
  return attached;
}

void ring(Board& board) {
  ++board.bell;
  syscall(SYS_futex, &board.bell, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

Board* attached_or_current_board(bool create) {
  Board* board = attached.load();
  return board != nullptr ? board : current_board(create);
}

Seat* find_own_seat(Board& board, Card card) {
  for (Seat& seat : board.used()) {
    if (seat.owner == own_name() && seat.card == card) return &seat;
  }
  return nullptr;
}

Seat* take_seat(Board& board, Card card) {
  for (Seat& seat : board.seats) {
    // Of two processes that want the seat, one sets the time; and one may still set the owner after the
    // other.
    std::uint64_t owner = seat.owner;
    Nanoseconds seen_at = seat.seen_at;
    if (seat.taken()) continue;
    if (!seat.seen_at.compare_exchange_strong(seen_at, monotonic_now()) ||
        !seat.owner.compare_exchange_strong(owner, own_name())) {
      continue;
    }
    seat.answered = seat.heard = seat.asked.load();
    seat.attendant = 0;
    seat.claim = seat.looked_up_at = 0;
    for (std::atomic<Bytes>& part : seat.releasable) part = 0;
    seat.card = card;
    raise_to(board.seats_ever_used, static_cast<std::uint32_t>(&seat - board.seats.data() + 1));
    return &seat;
  }
  return nullptr;
}

Seat* seat_for(Board& board, Card card) {
  // While this is set, a seat may have this process's name and still its last owner's figures.
  static constinit std::atomic<bool> is_taking_one = false;
  if (Seat* own = find_own_seat(board, card); own != nullptr && !is_taking_one) return own;
  const LockedWithoutSignals lock(mutex);
  if (Seat* own = find_own_seat(board, card); own != nullptr || has_left) return own;
  is_taking_one = true;
  Seat* taken = take_seat(board, card);
  is_taking_one = false;
  return taken;
}

}  // namespace

Notice* own_notice(Card card) {
  Board* board = attached_or_current_board(true);
  return board != nullptr ? seat_for(*board, card) : nullptr;
}

void for_each_neighbour(Card card, const std::function<void(const Notice&)>& visit) {
  Board* board = attached_or_current_board(false);
  for (const Seat& seat : board != nullptr ? board->used() : std::span<Seat>()) {
    if (is_neighbour(seat, card)) visit(seat);
  }
}

bool may_answer(const Notice& notice) {
  return static_cast<const Seat&>(notice).state() == RunState::may_run;
}

bool ask_neighbours_on(Card card, Asking asking, Nanoseconds deadline) {
  struct Asked {
    const Seat* seat;
    std::uint64_t request;
    std::uint64_t gifts_before;
    bool may_run;
  };
  Board* board = monotonic_now() < deadline ? current_board(false) : nullptr;
  if (board == nullptr) return false;
  std::vector<Asked> everyone;
  for (Seat& seat : board->used()) {
    const bool has_uncountable =
        seat.releasable[Notice::kManaged] + seat.releasable[Notice::kDefaultPool] != 0;
    if (!is_neighbour(seat, card) || (asking == Asking::uncountable && !has_uncountable)) continue;
    const std::uint64_t gifts = seat.gifts;
    if (seat.heard == seat.asked) seat.unheard_since = monotonic_now();
    if (asking == Asking::everything) seat.wants_everything = true;
    everyone.push_back({&seat, ++seat.asked, gifts, may_answer(seat)});
  }
  if (everyone.empty()) return false;
  ring(*board);

  const auto gave = [](const Asked& asked) { return asked.seat->gifts != asked.gifts_before; };
  const auto worth_waiting_for = [](const Asked& asked) {
    const Seat& seat = *asked.seat;
    const bool at_work = seat.heard != seat.answered;
    const bool may_yet_hear = monotonic_now() < seat.unheard_since + in_nanoseconds(kLongestPickUp);
    return asked.may_run && seat.owner != 0 && (at_work || may_yet_hear) && seat.answered < asked.request;
  };
  wait_until(deadline, [&] { return std::ranges::none_of(everyone, worth_waiting_for); });
  // A neighbour may have given its cache back since the call failed, for instance because another asked
  // first.
  static constinit thread_local Nanoseconds last_deadline = 0;
  const bool first_round = std::exchange(last_deadline, deadline) != deadline;
  return first_round || std::ranges::any_of(everyone, gave);
}

bool attend_board(std::span<const Card> cards, const std::function<bool(Card, Asking)>& give) {
  Board* board = current_board(true);
  if (board == nullptr) return false;
  const std::uint32_t rung = board->bell;
  for (const Card card : cards) {
    Seat* seat = seat_for(*board, card);
    if (seat == nullptr) continue;
    seat->attendant = gettid();
    seat->seen_at = monotonic_now();
    const std::uint64_t request = seat->asked;
    if (request == seat->answered) continue;
    seat->heard = request;
    if (give(card, seat->wants_everything.exchange(false) ? Asking::everything : Asking::uncountable))
      ++seat->gifts;
    seat->unheard_since = monotonic_now();
    seat->answered = request;
  }
  const timespec patience{kHeartbeat.count(), 0};
  if (!woken.exchange(false)) syscall(SYS_futex, &board->bell, FUTEX_WAIT, rung, &patience, nullptr, 0);
  return true;
}

void wake_attendant() {
  woken = true;
  if (Board* board = attached.load()) ring(*board);
}

void leave_board() {
  const LockedWithoutSignals lock(mutex);
  has_left = true;
  Board* board = attached;
  if (board == nullptr) return;
  for (Seat& seat : board->used()) {
    std::uint64_t own = own_name();
    if (seat.owner == own) seat.owner.compare_exchange_strong(own, 0);
  }
  if (std::ranges::none_of(board->used(), &Seat::taken)) {
    shmctl(attached_id, IPC_RMID, nullptr);
    // A process that has only just attached then looks for the board again.
    ring(*board);
  }
}

}  // namespace cupool
