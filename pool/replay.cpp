#include "pool/replay.h"

#include <future>
#include <utility>

#include "pool/from_settings.h"

namespace cupool {
namespace {

class PretendBackend final : public Backend {
 public:
  explicit PretendBackend(Bytes capacity) : left_(capacity) {}

  Acquired acquire(Bytes size, SegmentKind /*kind*/) override {
    if (size > left_) return {Outcome::out_of_memory};
    // Addresses are reused by size, so a long trace cannot run out of them.
    const auto released = released_.find(size);
    const Address base =
        released != released_.end() ? released->second : std::exchange(next_, next_ + round_up(size, kPage));
    if (released != released_.end()) released_.erase(released);
    left_ -= size;
    return {Outcome::ok, 0, base};
  }
  void release(Range range) override {
    constexpr std::size_t kMostRemembered = 65536;
    left_ += range.size;
    if (released_.size() < kMostRemembered) released_.emplace(range.size, range.base);
  }
  Bytes available() override { return left_; }

 private:
  Bytes left_;
  Address next_ = Address{1} << 40;
  std::multimap<Bytes, Address> released_;
};

}  // namespace

// A part of the trace. A bad row ends it, and counts only once the rows before it have been applied.
struct alignas(64) Replay::Rows {
  static constexpr std::size_t kMost = 1 << 15;

  void read(TraceReader& trace) {
    events.clear();
    try {
      for (TraceEvent event; events.size() < kMost && trace.next(event);)
        events.emplace_back(event, trace.lines().number());
    } catch (const BadTrace&) {
      error = std::current_exception();
    }
  }
  [[nodiscard]] bool last() const { return events.size() < kMost; }

  std::vector<std::pair<TraceEvent, std::uint64_t>> events;
  std::exception_ptr error;
};

struct Replay::Memory {
  Memory(const Settings& settings, MemoryKind kind, Bytes capacity)
      : backend(capacity),
        budget(budget_for(settings, kind, capacity)),
        pool(config_for(settings, kind), backend, budget) {
    pool.preallocate(preallocation_for(settings, kind));
  }
  PretendBackend backend;
  Budget budget;
  Pool pool;
};

Replay::Replay(Settings settings, Bytes capacity) : settings_(std::move(settings)), capacity_(capacity) {}
Replay::~Replay() = default;

Pool& Replay::pool_for(const TraceEvent& event) {
  std::unique_ptr<Memory>& memory =
      memories_[{event.kind, event.kind == MemoryKind::device ? event.device : 0}];
  if (memory == nullptr) {
    memory = std::make_unique<Memory>(settings_, event.kind, capacity_);
    memory->pool.advance_time(now_);
  }
  return memory->pool;
}

void Replay::apply(const TraceEvent& event, std::uint64_t line) {
  Live& live = live_[static_cast<std::size_t>(event.kind)];
  const auto known = live.find(event.id);
  if (event.is_free) {
    if (known == live.end())
      throw BadTrace(line, "frees id " + std::to_string(event.id) + ", which is not allocated");
    const auto [pool, address] = known->second;
    live.erase(known);
    if (address == 0) return;
    const Claim claim = pool->begin_free(address);
    if (claim.direct) pool->give_back_direct(claim);
    if (!claim.direct && pool->finish_free(claim, 0)) pool->trim(Urgency::if_idle);
    return;
  }
  // RMM logs every empty block with the same null pointer.
  if (known != live.end() && (event.bytes != 0 || known->second.address != 0)) {
    throw BadTrace(line, "allocates id " + std::to_string(event.id) + ", which is allocated already");
  }
  Pool& pool = pool_for(event);
  live.emplace(event.id, Placed{&pool, event.bytes != 0 ? pool.allocate({event.bytes}).address : 0});
}

void Replay::advance_to(Nanoseconds time) {
  now_ = time;
  for (const auto& [key, memory] : memories_) {
    memory->pool.advance_time(time);
    memory->pool.trim(Urgency::if_idle);
  }
}

void Replay::apply(const Rows& rows, Nanoseconds step) {
  for (const auto& [event, line] : rows.events) {
    const Nanoseconds time = timed_ ? event.time : events_;
    if (time > now_ && time - now_ >= step) advance_to(time);
    apply(event, line);
    ++events_;
  }
  if (rows.error) std::rethrow_exception(rows.error);
}

void Replay::run(TraceReader& trace, const std::function<void()>& progress) {
  constexpr std::uint64_t kEventsPerProgress = 1 << 18;
  timed_ = trace.has_time();
  // Without times, the timeline counts events, and nothing is ever idle for long.
  const Nanoseconds step = timed_ ? 1'000'000 : 32;
  Rows current;
  Rows ahead;
  for (current.read(trace); !current.last(); std::swap(current, ahead)) {
    // Reading takes as long as the pools do, so it runs beside them.
    std::future<void> reading = std::async([&] { ahead.read(trace); });
    apply(current, step);
    reading.get();
    if (progress && events_ % kEventsPerProgress == 0) progress();
  }
  apply(current, step);
  cut_note_ = trace.cut_note();
}

Report Replay::report(const std::string& trace_name) const {
  Report report("replay", {.program = trace_name}, settings_, now_);
  for (const auto& [key, memory] : memories_)
    report.add_pool({key.first, key.second}, memory->pool, Detail::replayed);
  JsonWriter& json =
      report.end_pools().key("replay").open_object().field("events", events_).field("timed", timed_);
  json.field("cut", cut_note_.empty() ? std::nullopt : std::optional(cut_note_)).close_object();
  return report;
}

}  // namespace cupool
