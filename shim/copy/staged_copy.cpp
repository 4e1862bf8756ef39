#include "shim/copy/staged_copy.h"

#include <bit>
#include <csignal>
#include <memory>
#include <mutex>

#include "pool/base/wait.h"
#include "pool/formats/copy_counts.h"
#include "shim/base/pages.h"
#include "shim/base/process.h"
#include "shim/copy/copy_use.h"
#include "shim/copy/race.h"
#include "shim/copy/transfer.h"
#include "shim/memory/pools.h"
#include "shim/sync/captures.h"
#include "shim/sync/submission_gate.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

// Pinning a ring and starting the helpers takes about as long as staging this much saves.
constexpr Bytes kBytesThatPayForStart = 64 * kMiB;
// The driver takes a smaller upload into a buffer of its own, and may return without waiting.
constexpr Bytes kSmallestCopyThatWaits = 4 * kMiB;
// The driver returns early from a smaller batch, while the program would have to wait for its staging.
constexpr Bytes kSmallestStagedBatch = 32 * kMiB;
// A smaller copy in a batch wastes most of its slot in the ring, and as an upload it may wait behind kernels.
constexpr Bytes kSmallestInBatch = 128 * kKiB;
// The driver takes about as long over this much as a thread may have to wait for its core.
constexpr Bytes kSmallestWorthBusyCores = 32 * kMiB;
// Narrower rows spend their time on the gaps between them.
constexpr Bytes kNarrowestRow = 64;

using Counts = CopyCounts<std::atomic<std::uint64_t>>;

constinit std::array<Counts, 2> counts_by_direction{};
constinit std::atomic<Bytes> bytes_without_ring = 0;
constinit std::atomic<unsigned> under_way = 0;
constinit std::atomic<bool> stopped = false;

// Copies race against those of their own direction, shape, state of the pages and size.
class Races {
 public:
  static std::size_t class_of(Direction direction, Bytes bytes, bool is_flat, bool fresh_pages) {
    const auto size = std::min<std::size_t>(std::bit_width(bytes / kSmallestStagedCopy / 2), kSizes - 1);
    return size << 3 | static_cast<std::size_t>(direction) << 2 | (is_flat ? 0U : 2U) |
           (fresh_pages ? 1U : 0U);
  }
  Race::Choice choose(std::size_t which, Bytes bytes, bool fresh_pages) {
    const std::unique_lock lock(lock_, std::try_to_lock);
    return lock ? races_.at(which).choose(bytes, fresh_pages) : Race::Choice();
  }
  void note(std::size_t which, Route route, Bytes bytes, Nanoseconds time) {
    const std::unique_lock lock(lock_, std::try_to_lock);
    if (lock) races_.at(which).note(route, bytes, time);
  }

 private:
  // Doubling from the smallest. Beyond the last, speeds no longer change.
  static constexpr std::size_t kSizes = 6;

  SpinLock lock_;  // Only tried, since a signal handler may copy while its thread holds it.
  std::array<Race, kSizes << 3> races_{};
};
constinit Races races;

// A handler expects its faults on the thread that made the call, and one at a time.
bool program_handles_faults() {
  return std::ranges::any_of(std::array{SIGSEGV, SIGBUS}, [](int number) {
    struct sigaction current {};
    return sigaction(number, nullptr, &current) != 0 || current.sa_handler != SIG_DFL;
  });
}

// A block of the staging pool, which is pinned memory that no statistic or trace shows.
class Ring {
 public:
  Ring(Context& context, const PoolIdentity& identity, Bytes bytes_to_copy) {
    pool_ = find_pool(context, identity);
    const bool paid_for = bytes_without_ring + bytes_to_copy >= kBytesThatPayForStart;
    if (pool_ == nullptr && paid_for) pool_ = &add_pool(context, identity);
    if (pool_ != nullptr) {
      // The program's own allocation waits for the ring before it reports that the limit is reached.
      transit_ = std::make_unique<PoolCache::Transit>(pool_->cache());
      address_ = pool_->allocator().allocate_if_there_is_room({HostWork::kRingBytes}, false);
    }
    // A copy that finds a ring leaves the count alone, so that those beside it can pay for a second.
    if (address_ != 0) return;
    bytes_without_ring = paid_for ? 0 : bytes_without_ring + bytes_to_copy;
    if (paid_for) address_ = pool_->allocator().allocate_if_there_is_room({HostWork::kRingBytes}, true);
  }
  ~Ring() {
    if (address_ == 0) return;
    pool_->allocator().free(pool_->pool().begin_free(address_));
    transit_->arrived();
  }
  Ring(const Ring&) = delete;
  Ring& operator=(const Ring&) = delete;

  [[nodiscard]] Address address() const { return address_; }
  // For a ring that a transfer may still reach. It goes with its context.
  void abandon() {
    address_ = 0;
    transit_.reset();
  }

 private:
  CudaPool* pool_ = nullptr;
  std::unique_ptr<PoolCache::Transit> transit_;
  Address address_ = 0;
};

unsigned helpers_for(Bytes bytes, bool fresh_pages) {
  // More than this take the memory's bandwidth from the link, unless their time goes on page faults.
  constexpr unsigned kMostBesideLink = 10;
  // One more for each doubling: 8 for 2 MiB, 10 for 8 MiB. More than that get in each other's way.
  const auto helpers = static_cast<unsigned>(std::bit_width(bytes / (16 * kKiB)));
  return fresh_pages ? helpers : std::min(helpers, kMostBesideLink);
}

// A copy that may be staged, and the means to do it.
struct Candidate {
  Context& context;
  const CopyCall& call;
  std::span<const Copy> copies;  // They all go one way. The largest is the first.
  Bytes bytes = 0;
  PoolIdentity ring_pool;
  Crew& crew;
  Crew::Need need;
  bool fresh_pages = false;
};

// Call while the copy is still under way, so that the report at exit has all three figures or none.
void count_as_staged(const Candidate& candidate, Nanoseconds time) {
  Counts& counts = counts_by_direction.at(static_cast<std::size_t>(candidate.copies.front().direction));
  counts.staged_calls += candidate.copies.size();
  counts.staged_bytes += candidate.bytes;
  counts.staged_ns += time;
}

struct Staged {
  Nanoseconds time = 0;  // Of the copies themselves.
  CUresult result = CUDA_SUCCESS;
};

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

  // Gives nothing if the driver has to make it. `calls_before` is
  // Submission::finished_by_others() from before the wait for the stream.
  std::optional<Staged> run(std::uint64_t calls_before, bool maps_first) {
    const auto& [context, call, copies, bytes, ring_pool, crew, need, fresh_pages] = candidate_;
    const CopyOrder order = call.order;
    if (!use_) return std::nullopt;
    ++under_way;
    counted_ = true;
    pieces_ = crew.begin_job(need);
    if (pieces_ == nullptr || ring_.emplace(context, ring_pool, bytes).address() == 0) return std::nullopt;
    // Work that another thread has queued since the wait may need that thread to go on.
    if (!hold_.emplace().take(destination_of(order.stream)) || stopped || capture_possible() ||
        (Submission::finished_by_others() != calls_before && !is_idle(order.stream)))
      return std::nullopt;
    const Nanoseconds start = monotonic_now();
    if (transfer(copies, order, {use_, crew, *pieces_, ring_->address(), fresh_pages, maps_first})) {
      const Nanoseconds time = monotonic_now() - start;
      count_as_staged(candidate_, time);
      return Staged{time, call.queue_the_rest ? call.queue_the_rest() : CUDA_SUCCESS};
    }
    if (use_ && !fetch_a_byte(copies.front(), order)) ring_->abandon();
    return std::nullopt;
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

std::optional<Staged> stage(const Candidate& candidate) {
  const bool maps_first = program_handles_faults();
  if (maps_first && (std::ranges::any_of(candidate.copies, is_sparse) || !can_map_first()))
    return std::nullopt;
  const std::uint64_t calls_before = Submission::finished_by_others();
  if (!wait_for_earlier_work(candidate.context, candidate.copies.front(), candidate.call.order))
    return std::nullopt;
  try {
    return Attempt(candidate).run(calls_before, maps_first);
  } catch (const std::bad_alloc&) {
    return std::nullopt;
  }
}

CUresult run_race(const Candidate& candidate) {
  const auto& [context, call, copies, bytes, ring_pool, crew, need, fresh_pages] = candidate;
  const Copy& first = copies.front();
  const std::size_t race =
      Races::class_of(first.direction, bytes, first.extent.flat() && !call.order.is_batch, fresh_pages);
  const Race::Choice choice = races.choose(race, bytes, fresh_pages);
  if (!choice.timed) return call.by_driver();
  if (const std::optional<Staged> staged = choice.route == Route::staged ? stage(candidate) : std::nullopt) {
    races.note(race, Route::staged, bytes, staged->time);
    return staged->result;
  }
  const bool can_time_driver =
      choice.route == Route::driver && wait_for_earlier_work(context, first, call.order);
  // Nothing is held here, since a handler of the program's may jump out of the call.
  const Nanoseconds start = monotonic_now();
  const CUresult result = call.by_driver();
  if (result != CUDA_SUCCESS || !can_time_driver) return result;
  // Any driver moves a byte in a nanosecond.
  if (call.order.is_batch) is_idle(call.order.stream, std::chrono::nanoseconds(bytes));
  races.note(race, Route::driver, bytes, monotonic_now() - start);
  return result;
}

// Whether staging would keep the caller waiting where the driver does not.
bool driver_returns_early(const CopyCall& call, Bytes bytes) {
  if (call.order.is_batch) return bytes < kSmallestStagedBatch;
  return call.pageable.front().direction == Direction::to_device && !call.order.waits_before_an_upload() &&
         bytes < kSmallestCopyThatWaits;
}

// Empty unless every pageable copy of the call can be staged.
std::vector<Copy> plain_copies(Context& context, const CopyCall& call) {
  std::vector<Copy> copies;
  for (const PageableCall& each : call.pageable) {
    const bool suits =
        each.direction == call.pageable.front().direction && each.extent.bytes() >= kSmallestInBatch;
    const std::optional<Copy> copy = suits ? plain_copy(context, each, call.order.stream) : std::nullopt;
    if (!copy || copy->extent.width < kNarrowestRow) return {};
    copies.push_back(*copy);
  }
  std::iter_swap(copies.begin(),
                 std::ranges::max_element(copies, {}, [](const Copy& copy) { return copy.extent.bytes(); }));
  return copies;
}

}  // namespace

CUresult copy_the_faster_way(Context& context, const CopyCall& call) {
  Bytes bytes = 0;
  for (const PageableCall& each : call.pageable) {
    Counts& counts = counts_by_direction.at(static_cast<std::size_t>(each.direction));
    ++counts.calls;
    counts.bytes += each.extent.bytes();
    bytes += each.extent.bytes();
  }
  if (stopped || CopyUse::under_way_on_this_thread() || driver_returns_early(call, bytes) ||
      context.device().reads_pageable_memory)
    return call.by_driver();

  // The machine comes before the questions to the driver, which are slow once a copy has swept the cache.
  PoolIdentity ring_pool = identity_for(context, MemoryKind::pinned);
  ring_pool.staging = true;
  Crew& crew = Crew::of_node(ring_pool.numa_node);
  const unsigned room = crew.room_for_helpers();
  const std::vector<Copy> copies = room != 0 ? plain_copies(context, call) : std::vector<Copy>();
  if (copies.empty()) return call.by_driver();

  const Copy& first = copies.front();
  const bool fresh_pages = !is_in_memory(first.host.at(first.extent.width / 2, first.extent.height / 2, 0));
  // A number from the user is taken at its word.
  const Crew::Need need =
      settings().copy_threads
          ? Crew::Need{room, true}
          : Crew::Need{std::min(room, helpers_for(bytes, fresh_pages)), bytes >= kSmallestWorthBusyCores};
  return run_race({context, call, copies, bytes, ring_pool, crew, need, fresh_pages});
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
