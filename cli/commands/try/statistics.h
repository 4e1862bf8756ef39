// Whether two series of times differ by more than their noise.
#pragma once

#include <cstdint>
#include <vector>

namespace cupool::cli::trying {

using Times = std::vector<double>;

// One time has no spread, so it says nothing about noise.
inline constexpr unsigned kFewestRuns = 2;

// Within this range, every sum and ratio of times is finite.
inline bool is_comparable(double time) { return time >= 1e-12 && time <= 1e18; }

// The mean without the fastest and the slowest fifth, so that one disturbed run in five does not count.
double typical(const Times& times);

enum class Change : std::uint8_t { faster, none, slower };

struct Timing {
  Change change = Change::none;
  double speedup = 1;
  double noise = 0;  // The smallest difference that would have counted, as a share of the reference.
};

// Each series needs kFewestRuns comparable times.
Timing compare_times(const Times& reference, const Times& other);

}  // namespace cupool::cli::trying
