// Runs a trace through the real pools, over address ranges that stand for no memory.
#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <unordered_map>

#include "pool/report.h"
#include "pool/trace_reader.h"

namespace cupool {

class Replay {
 public:
  // Every device, and the host, has `capacity` bytes.
  Replay(Settings settings, Bytes capacity);
  ~Replay();
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  // Calls `progress` now and then. Throws BadTrace.
  void run(TraceReader& trace, const std::function<void()>& progress = {});
  [[nodiscard]] Report report(const std::string& trace_name) const;

 private:
  struct Memory;
  struct Rows;
  struct Placed {
    Pool* pool = nullptr;
    Address address = 0;  // 0 for an empty or refused block.
  };

  Pool& pool_for(const TraceEvent& event);
  void apply(const TraceEvent& event, std::uint64_t line);
  void apply(const Rows& rows, Nanoseconds step);
  void advance_to(Nanoseconds time);

  const Settings settings_;
  const Bytes capacity_;
  std::map<std::pair<MemoryKind, int>, std::unique_ptr<Memory>> memories_;
  std::pmr::unsynchronized_pool_resource nodes_;
  using Live = std::pmr::unordered_multimap<std::uint64_t, Placed>;
  std::array<Live, 2> live_{Live(&nodes_), Live(&nodes_)};
  std::uint64_t events_ = 0;
  Nanoseconds now_ = 0;
  bool timed_ = false;
  std::string cut_note_;
};

}  // namespace cupool
