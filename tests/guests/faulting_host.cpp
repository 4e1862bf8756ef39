// Makes it seem that the host keeps faulting on managed pages, which the simulated driver never causes.
#include <sys/resource.h>

#include <atomic>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the header's names are reserved ones.
int getrusage(int /*who*/, rusage* usage) noexcept {
  static std::atomic<long> faults = 0;
  *usage = {};
  usage->ru_majflt = faults += 100;
  return 0;
}
