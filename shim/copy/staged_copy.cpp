#include "shim/copy/staged_copy.h"

#include <bit>
#include <csignal>
#include <memory>
#include <mutex>
#include <variant>

#include "pool/base/wait.h"
#include "pool/formats/copy_counts.h"
#include "shim/base/pages.h"
#include "shim/base/process.h"
#include "shim/copy/copy_use.h"
#include "shim/copy/race.h"
#include "shim/copy/ring.h"
#include "shim/copy/transfer.h"
#include "shim/memory/pools.h"
#include "shim/sync/captures.h"
#include "shim/sync/submission_gate.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

// The driver takes a smaller upload into a buffer of its own, and may return without waiting.
constexpr Bytes kSmallestUploadThatWaits = 4 * kMiB;
// The driver returns early from a smaller batch, while the program would have to wait for its staging.
constexpr Bytes kSmallestStagedBatch = 32 * kMiB;
// The driver takes about as long over this much as a thread may have to wait for its core.
constexpr Bytes kSmallestWorthBusyCores = 32 * kMiB;
// What staging spends on making sure that its stream is idle. The race cannot time that apart from a real
// wait.
constexpr auto kWaitOnAnIdleStream = 10us;
// Narrower rows spend their time on the gaps between them.
constexpr Bytes kNarrowestRow = 64;

using Counts = CopyCounts<std::atomic<std::uint64_t>>;

constinit std::array<Counts, 2> counts_by_direction{};
constinit std::atomic<unsigned> under_way = 0;
constinit std::atomic<bool> stopped = false;

// Copies race against those of their own direction, shape, state of the pages and size.
class Races {
 public:
  struct Kind {
    Direction direction;
    Bytes bytes;
    bool is_flat;
    bool fresh_pages;
    CopyOrder order;
  };
  Race::Choice choose(const Kind& kind) {
    // The first copy of a trial wakes the helpers or warms the cache, and the third is at full speed. A long
    // copy gets there by itself.
    constexpr unsigned kTrialOfShortCopies = 3;
    const unsigned trial_length = kind.bytes < kSmallestWorthBusyCores ? kTrialOfShortCopies : 1;
    const std::unique_lock lock(lock_, std::try_to_lock);
    return lock ? race_of(kind).choose(kind.bytes, kind.fresh_pages, trial_length) : Race::Choice();
  }
  void note(const Kind& kind, Route route, Nanoseconds time) {
    const std::unique_lock lock(lock_, std::try_to_lock);
    if (lock) race_of(kind).note(route, kind.bytes, time);
  }

 private:
  // Doubling from the smallest. Beyond the last, speeds no longer change.
  static constexpr std::size_t kSizes = 10;

  Race& race_of(const Kind& kind) {
    std::size_t number =
        std::min<std::size_t>(std::bit_width(kind.bytes / kSmallestStagedCopy / 2), kSizes - 1);
    for (const bool trait :
         {kind.direction == Direction::to_host, kind.is_flat, kind.fresh_pages, kind.order.is_buffered})
      number = 2 * number + (trait ? 1 : 0);
    return races_.at(number);
  }

  SpinLock lock_;  // Only tried, since a signal handler may copy while its thread holds it.
  std::array<Race, kSizes << 4> races_{};
};
constinit Races races;

// A handler expects its faults on the thread that made the call, and one at a time.
bool program_handles_faults() {
  return std::ranges::any_of(std::array{SIGSEGV, SIGBUS}, [](int number) {
    struct sigaction current {};
    return sigaction(number, nullptr, &current) != 0 || current.sa_handler != SIG_DFL;
  });
}

unsigned helpers_for(Bytes bytes, bool fresh_pages) {
  // More than this take the memory's bandwidth from the link, unless their time goes on page faults.
  constexpr unsigned kMostBesideLink = 10;
  // 8 up to 2 MiB, and then one more for each doubling. More than that get in each other's way.
  const auto helpers = static_cast<unsigned>(std::bit_width(std::max(bytes, 2 * kMiB) / (16 * kKiB)));
  return fresh_pages ? helpers : std::min(helpers, kMostBesideLink);
}

// A copy that may be staged, and the means to do it.
struct Candidate {
  Context& context;
  const CopyCall& call;
  std::span<const Copy> copies;  // They all go one way. The largest is the first.
  Races::Kind kind;
  PoolIdentity ring_pool;
  Crew& crew;
  Crew::Need need;
};

// Call while the copy is still under way, so that the report at exit has all three figures or none.
void count_as_staged(const Candidate& candidate, Nanoseconds time) {
  Counts& counts = counts_by_direction.at(static_cast<std::size_t>(candidate.kind.direction));
  counts.staged_calls += candidate.copies.size();
  counts.staged_bytes += candidate.kind.bytes;
  counts.staged_ns += time;
}

struct Staged {
  Nanoseconds time = 0;  // Of the copies themselves.
  CUresult result = CUDA_SUCCESS;
};
// Or else why the driver has to make the copy.
using Outcome = std::variant<Staged, Reason>;

// One attempt at a staged copy, with all that it holds.
class Attempt {
 public:
  explicit Attempt(const Candidate& candidate)
      : candidate_(candidate), use_(candidate.context, false, [this] { abandon(); }) {}
  ~Attempt() {
    hold_.reset();
    ring_.reset();
    if (pieces_ != nullptr) candidate_.crew.end_job(*pieces_);
    if (counted_) --under_way;
  }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  // `calls_before` is Submission::finished_by_others() from before the wait for the stream.
  Outcome run(std::uint64_t calls_before, bool maps_first) {
    const auto& [context, call, copies, kind, ring_pool, crew, need] = candidate_;
    const auto [direction, bytes, is_flat, fresh_pages, order] = kind;
    if (!use_) return Reason::staging_failed;
    ++under_way;
    counted_ = true;
    pieces_ = crew.begin_job(need);
    if (pieces_ == nullptr) return Reason::many_copies_at_once;
    if (ring_.emplace(context, ring_pool, bytes).address() == 0)
      return ring_->is_too_early() ? Reason::too_little_copied : Reason::no_staging_memory;
    const Staging staging{use_, crew, *pieces_, ring_->address(), bytes, fresh_pages, maps_first};
    // Work that another thread has queued since the wait may need that thread to go on.
    if (!hold_.emplace().take(destination_of(order.stream)) || stopped || capture_possible() ||
        (Submission::finished_by_others() != calls_before && !is_idle(order.stream)))
      return Reason::busy_stream;
    const Nanoseconds start = monotonic_now();
    if (const Transferred outcome = transfer(copies, order, staging); outcome != Transferred::not_all) {
      const Nanoseconds time = monotonic_now() - start;
      if (outcome == Transferred::on_its_way && use_) ring_->free_after(order.stream);
      count_as_staged(candidate_, time);
      return Staged{time, call.queue_the_rest ? call.queue_the_rest() : CUDA_SUCCESS};
    }
    if (use_ && !fetch_a_byte(copies.front(), order)) ring_->abandon();
    return Reason::staging_failed;
  }

 private:
  // The interrupted thread may hold a piece or a lock for good, so the ring and the work are never used
  // again.
  void abandon() {
    // The helpers finish their pieces within this time, even if they have to fault the pages in.
    constexpr auto kLongestPiece = 50ms;
    stopped = true;
    if (Pieces* pieces = std::exchange(pieces_, nullptr)) {
      pieces->close();
      wait_until(deadline_in(kLongestPiece), [&] { return pieces->is_settled(); });
    }
    hold_.reset();
    if (ring_) ring_->abandon();
    if (std::exchange(counted_, false)) --under_way;
  }

  const Candidate& candidate_;
  bool counted_ = false;
  Pieces* pieces_ = nullptr;
  std::optional<Ring> ring_;
  std::optional<StreamHold> hold_;
  CopyUse use_;  // Last, since a signal handler can reach the other members through it.
};

// Mapping takes in the gaps between rows, so they must not be most of the range.
bool is_sparse(const Copy& copy) { return copy.host.span(copy.extent).size / 4 > copy.extent.bytes(); }

bool wait_for_turn(const Candidate& candidate) {
  return wait_for_earlier_work(candidate.context, candidate.copies.front(), candidate.kind.order);
}

Outcome stage(const Candidate& candidate) {
  const bool maps_first = program_handles_faults();
  if (maps_first && (std::ranges::any_of(candidate.copies, is_sparse) || !can_map_first()))
    return Reason::signal_handler;
  const std::uint64_t calls_before = Submission::finished_by_others();
  // Only a small copy gains enough by leaving the wait out.
  const bool waits = candidate.kind.bytes >= kSmallestLargeCopy ||
                     !has_just_waited(candidate.context, candidate.copies.front(), candidate.kind.order);
  if (waits && !wait_for_turn(candidate)) {
    // A look at a busy stream is time lost. It counts as a copy that took a nanosecond for each byte, so that
    // a few in a row give the lead to the driver.
    if (candidate.kind.order.is_buffered) races.note(candidate.kind, Route::staged, candidate.kind.bytes);
    return Reason::busy_stream;
  }
  try {
    Outcome outcome = Attempt(candidate).run(calls_before, maps_first);
    if (Staged* staged = std::get_if<Staged>(&outcome); staged != nullptr && waits)
      staged->time += in_nanoseconds(kWaitOnAnIdleStream);
    return outcome;
  } catch (const std::bad_alloc&) {
    return Reason::staging_failed;
  }
}

Copied time_copy(const Candidate& candidate, Route route) {
  const Races::Kind& kind = candidate.kind;
  const CopyCall& call = candidate.call;
  const Outcome outcome = route == Route::staged ? stage(candidate) : Reason::driver_is_as_fast;
  if (const Staged* staged = std::get_if<Staged>(&outcome)) {
    races.note(kind, Route::staged, staged->time);
    return {staged->result};
  }
  const bool can_time_driver = route == Route::driver && (kind.order.is_buffered || wait_for_turn(candidate));
  // Nothing is held here, since a handler of the program's may jump out of the call.
  const Nanoseconds start = monotonic_now();
  const Copied copied{call.by_driver(), std::get<Reason>(outcome)};
  if (copied.result != CUDA_SUCCESS || !can_time_driver) return copied;
  // Any driver moves a byte in a nanosecond.
  if (call.order.is_batch) is_idle(call.order.stream, std::chrono::nanoseconds(kind.bytes));
  races.note(kind, Route::driver, monotonic_now() - start);
  return copied;
}

CopyOrder order_of(const CopyCall& call, Bytes bytes) {
  CopyOrder order = call.order;
  const bool always_waits = order.blocking && order.stream != CU_STREAM_PER_THREAD;
  order.is_buffered = call.pageable.front().direction == Direction::to_device && !always_waits &&
                      bytes < kSmallestUploadThatWaits;
  return order;
}

// What rules staging out, as far as that can be told without a question to the driver.
Reason obstacle_to(const Context& context, const CopyCall& call, CopyOrder order, Bytes bytes) {
  const PageableCall& first = call.pageable.front();
  if (context.device().reads_pageable_memory) return Reason::coherent_device;
  if (stopped || CopyUse::under_way_on_this_thread()) return Reason::signal_handler;
  if (order.is_batch && bytes < kSmallestStagedBatch) return Reason::small_batch;
  if (std::ranges::any_of(call.pageable, [&](const PageableCall& each) {
        return each.direction != first.direction || each.extent.bytes() < kSmallestStagedCopy;
      }))
    return Reason::mixed_batch;
  // A blocking call ends with a transfer that waits, and a box may have more chunks than the ring has slots.
  // The ring of a late upload waits on its stream, which takes CUDA 12 to name.
  if (order.is_buffered && (order.blocking || !first.extent.flat() || !driver::cuStreamGetId.exists()))
    return Reason::buffered_upload;
  return Reason::none;
}

Races::Kind kind_of(const CopyCall& call, CopyOrder order, Bytes bytes) {
  const auto& [direction, host, device, extent] = call.pageable.front();
  // The look would slow a small copy down by some percent.
  const bool fresh_pages =
      bytes >= kSmallestLargeCopy && !is_in_memory(host.side.at(extent.width / 2, extent.height / 2, 0));
  return {direction, bytes, extent.flat() && !order.is_batch, fresh_pages, order};
}

// Fills `copies`, unless the call has one that cannot be staged.
Reason find_plain_copies(Context& context, const CopyCall& call, std::vector<Copy>& copies) {
  for (const PageableCall& each : call.pageable) {
    const std::optional<Copy> copy = plain_copy(context, each, call.order.stream);
    if (!copy) return capture_possible() ? Reason::graph_capture : Reason::unusual_memory;
    if (copy->extent.width < kNarrowestRow) return Reason::narrow_rows;
    copies.push_back(*copy);
  }
  std::iter_swap(copies.begin(),
                 std::ranges::max_element(copies, {}, [](const Copy& copy) { return copy.extent.bytes(); }));
  return Reason::none;
}

}  // namespace

Copied copy_the_faster_way(Context& context, const CopyCall& call, Bytes bytes) {
  for (const PageableCall& each : call.pageable) {
    Counts& counts = counts_by_direction.at(static_cast<std::size_t>(each.direction));
    ++counts.calls;
    counts.bytes += each.extent.bytes();
  }
  const CopyOrder order = order_of(call, bytes);
  if (const Reason obstacle = obstacle_to(context, call, order, bytes); obstacle != Reason::none)
    return {call.by_driver(), obstacle};
  const Races::Kind kind = kind_of(call, order, bytes);
  const Race::Choice choice = races.choose(kind);
  if (!choice.timed) return {call.by_driver(), Reason::driver_is_as_fast};

  // The machine comes before the questions to the driver, which are slow once a copy has swept the cache.
  PoolIdentity ring_pool = identity_for(context, MemoryKind::pinned);
  ring_pool.staging = true;
  Crew& crew = Crew::of_node(ring_pool.numa_node);
  const unsigned room = crew.room_for_helpers();
  std::vector<Copy> copies;
  const Reason obstacle = room != 0 ? find_plain_copies(context, call, copies) : Reason::no_helper_threads;
  if (obstacle != Reason::none) return {call.by_driver(), obstacle};

  // A number from the user is taken at its word.
  const Crew::Need need = settings().copy_threads
                              ? Crew::Need{room, true}
                              : Crew::Need{std::min(room, helpers_for(bytes, kind.fresh_pages)),
                                           bytes >= kSmallestWorthBusyCores};
  return time_copy({context, call, copies, kind, ring_pool, crew, need}, choice.route);
}

void stop_staging() {
  stopped = true;
  CopyUse::abandon_interrupted();
  wait_until(deadline_in(5s), [] { return under_way == 0; });
}

void add_copy_counts(JsonWriter& json) {
  json.key("copies").open_object();
  for (std::size_t way = 0; way < kCopyDirections.size(); ++way) {
    json.key(kCopyDirections.at(way)).open_object();
#define CUPOOL_FIELD(name) json.field(#name, counts_by_direction.at(way).name.load());
    CUPOOL_COPY_COUNTS(CUPOOL_FIELD)
#undef CUPOOL_FIELD
    json.close_object();
  }
  json.close_object();
}

}  // namespace cupool
