// Runs a trace through the real allocator, over address ranges that stand for no memory.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <memory_resource>
#include <unordered_map>

#include "cli/readers/trace_reader.h"
#include "pool/allocator/allocator.h"
#include "pool/formats/report.h"

namespace cupool {

class Replay {
 public:
  using Resize = std::function<Bytes(Bytes)>;

  // Every device, and the host, has `capacity` bytes. `resize` changes the size of each block that is not
  // empty.
  Replay(Settings settings, Bytes capacity, Resize resize = std::identity());
  ~Replay();
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  // Calls `progress` now and then. Throws BadTrace. A second run is for other kinds of memory, over the same
  // time.
  void run(TraceReader& trace, const std::function<void()>& progress = {});
  [[nodiscard]] Report report(const std::string& trace_name) const;

 private:
  struct Memory;
  struct Rows;
  struct Placed {
    Memory* memory = nullptr;
    Address address = 0;  // 0 for an empty or refused block.
  };

  Memory& memory_for(const TraceEvent& event);
  void apply(const TraceEvent& event, std::uint64_t line);
  void apply(const Rows& rows, Nanoseconds step);
  void advance_to(Nanoseconds time);

  const Settings settings_;
  const Bytes capacity_;
  const Resize resize_;
  std::map<std::pair<MemoryKind, int>, std::unique_ptr<Memory>> memories_;
  std::pmr::unsynchronized_pool_resource nodes_;
  using Live = std::pmr::unordered_multimap<std::uint64_t, Placed>;
  std::vector<Live> live_;  // By kind.
  std::uint64_t events_ = 0;
  unsigned runs_ = 0;
  Nanoseconds now_ = 0;
  Nanoseconds end_ = 0;  // Of the longest run.
  bool timed_ = false;
  std::string cut_note_;
  SkippedLines unmatched_frees_;  // Of blocks that are older than the recording.
  SkippedLines foreign_lines_;
};

}  // namespace cupool
