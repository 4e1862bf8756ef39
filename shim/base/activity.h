// Counts and times the program's calls for the report, by what they do and by why the driver has made them.
#pragma once

#include "pool/formats/activity.h"

namespace cupool {

// Times one call.
class Timing {
 public:
  explicit Timing(Way way);
  // Call once, at its end. Counts the call under its way, and gives what it has counted.
  Activity end(std::uint64_t calls, Bytes bytes) const;  // NOLINT(modernize-use-nodiscard)
  // The same for a call that a pool counts, which leaves only its time.
  Nanoseconds end_pooled() const { return end(0, 0).ns; }  // NOLINT(modernize-use-nodiscard)

 private:
  Way way_;
  bool is_exact_;
  Nanoseconds start_;
};

// For a call that is also counted under its way. Does nothing for Reason::none.
void count(Reason reason, const Activity& activity);

// `call` gives 0 if it succeeds. `bytes` is what it gets or moves.
template <typename Call>
auto counted(Way way, Bytes bytes, Call call) {
  const Timing timing(way);
  const auto result = call();
  timing.end(1, result == 0 ? bytes : 0);
  return result;
}

// The pools count their own calls and bytes, so for their ways this has only the time.
CallCounts counted_calls();

}  // namespace cupool
