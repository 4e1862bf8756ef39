// One allocation or free, and how cupool writes it. docs/traces.md describes the format.
#pragma once

#include <string_view>

#include "pool/base/clock.h"
#include "pool/formats/identity.h"
#include "pool/heap/block.h"

namespace cupool {

inline constexpr unsigned kTraceVersion = 2;
// The version is a column, not a comment, so that any CSV reader or spreadsheet keeps it.
inline constexpr std::string_view kTraceHeader = "kind,op,id,bytes,time_ns,thread,device,stream,version\n";
inline constexpr std::size_t kLongestTraceRow = 160;

struct TraceEvent {
  std::uint64_t id = 0;
  Bytes bytes = 0;
  Nanoseconds time = 0;
  std::uint64_t stream = 0;  // 0 for a call that names none.
  std::uint32_t thread = 0;
  std::uint16_t device = 0;
  MemoryKind kind = MemoryKind::device;
  bool is_free = false;
};

// Writes at most kLongestTraceRow characters and gives their end.
char* format_trace_row(char* out, const TraceEvent& event);

}  // namespace cupool
