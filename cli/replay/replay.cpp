#include "cli/replay/replay.h"

#include <future>
#include <utility>

#include "cli/replay/pretend_source.h"
#include "pool/allocator/from_settings.h"

namespace cupool {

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
      : source(capacity),
        broker(allowance_for(settings, traits_of(kind).host_visible, capacity)),
        budget(budget_config_for(settings, kind, capacity), broker.allowance()),
        pool(pool_config_for(settings, kind), budget),
        cache(pool, source, waiter, broker) {
    broker.join(cache);
    allocator.preallocate(preallocation_for(settings, kind));
  }
  unsigned run = 0;  // The one whose clock it follows.
  PretendSource source;
  Waiter waiter;
  Broker broker;  // Not shared, since a version 1 trace has its managed rows replayed after the rest.
  Budget budget;
  Pool pool;
  PoolCache cache;
  Allocator allocator{cache, source};
};

Replay::Replay(Settings settings, Bytes capacity, Resize resize)
    : settings_(std::move(settings)), capacity_(capacity), resize_(std::move(resize)) {
  while (live_.size() < kMemoryKinds.size()) live_.emplace_back(&nodes_);
}
Replay::~Replay() = default;

Replay::Memory& Replay::memory_for(const TraceEvent& event) {
  std::unique_ptr<Memory>& memory = memories_[{event.kind, traits_of(event.kind).on_host ? 0 : event.device}];
  if (memory == nullptr) {
    memory = std::make_unique<Memory>(settings_, event.kind, capacity_);
    memory->run = runs_;
    memory->pool.advance_time(now_);
  }
  return *memory;
}

void Replay::apply(const TraceEvent& event, std::uint64_t line) {
  Live& live = live_[index_of(event.kind)];
  const auto known = live.find(event.id);
  if (event.is_free) {
    if (known == live.end()) return unmatched_frees_.add(line);
    const auto [memory, address] = known->second;
    live.erase(known);
    if (address != 0) memory->allocator.free(memory->pool.begin_free(address));
    return;
  }
  // RMM logs every empty block with the same null pointer.
  if (known != live.end() && (event.bytes != 0 || known->second.address != 0)) {
    throw BadTrace(line, "allocates id " + std::to_string(event.id) + ", which is allocated already");
  }
  Memory& memory = memory_for(event);
  live.emplace(
      event.id,
      Placed{&memory, event.bytes != 0 ? memory.allocator.allocate({resize_(event.bytes)}).address : 0});
}

void Replay::advance_to(Nanoseconds time) {
  now_ = time;
  end_ = std::max(end_, time);
  for (const auto& [key, memory] : memories_) {
    if (memory->run == runs_) memory->broker.tend(time);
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
  ++runs_;
  now_ = 0;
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
  if (cut_note_.empty()) cut_note_ = trace.cut_note();
  const SkippedLines foreign = trace.foreign_lines();
  foreign_lines_ = {foreign_lines_.count + foreign.count,
                    foreign_lines_.count != 0 ? foreign_lines_.first : foreign.first};
}

Report Replay::report(const std::string& trace_name) const {
  Report report("replay", {.program = trace_name}, settings_, end_);
  for (const auto& [key, memory] : memories_) {
    const auto [kind, device] = key;
    report.add_pool({kind, device}, memory->pool, Detail::replayed);
    if (!traits_of(kind).migrates)
      report.add_slack(traits_of(kind).on_host ? std::nullopt : std::optional(device), memory->broker, true);
  }
  JsonWriter& json =
      report.end_pools().key("replay").open_object().field("events", events_).field("timed", timed_);
  json.field("cut", cut_note_.empty() ? std::nullopt : std::optional(cut_note_));
  for (const auto& [key, skipped] :
       {std::pair("unmatched_frees", unmatched_frees_), {"foreign_lines", foreign_lines_}}) {
    if (skipped.count != 0)
      json.key(key)
          .open_object()
          .field("count", skipped.count)
          .field("first_line", skipped.first)
          .close_object();
  }
  json.close_object();
  return report;
}

}  // namespace cupool
