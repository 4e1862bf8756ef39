#include "shim/memory/managed_reuse.h"

#include <sys/resource.h>

#include "pool/policy/fault_balance.h"
#include "shim/base/pages.h"
#include "shim/sync/contexts.h"

namespace cupool {
namespace {

constinit SpinLock balance_lock;
// One for all pools, since the kernel counts faults for the whole process.
constinit FaultBalance balance;

}  // namespace

bool can_pool_managed_memory(const Context& context) {
  // Advice is undone through the newer call.
  return context.device().shares_managed_memory && driver::cuMemAdvise_v2.exists() &&
         !several_live_contexts();
}

void charge_for_hinted_block(Range block, bool read_mostly) {
  // Both are in major faults, which take 100 microseconds. One core clears this many bytes in that time.
  constexpr double kBytesPerFault = 448 * kKiB;
  // A page that was duplicated is read-only, so the clear has to fault on it.
  constexpr double kReadMostlyBytesPerFault = 16 * kKiB;
  if (!is_in_memory(block.base)) return;
  const Locked locked(balance_lock);
  balance.charge(static_cast<double>(block.size) / (read_mostly ? kReadMostlyBytesPerFault : kBytesPerFault));
}

bool reuse_of_managed_memory_pays(Bytes bytes) {
  const Locked locked(balance_lock);
  return balance.admits(bytes, [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return static_cast<std::uint64_t>(usage.ru_majflt);
  });
}

}  // namespace cupool
