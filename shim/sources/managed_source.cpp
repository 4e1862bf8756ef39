#include "shim/sources/managed_source.h"

#include <sys/resource.h>

#include <cstring>

#include "pool/policy/fault_balance.h"
#include "shim/base/host_memory.h"
#include "shim/base/pages.h"
#include "shim/sources/page_state.h"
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

CUresult ManagedSource::allocate_from_driver(Address* base, Bytes size, SegmentKind /*kind*/) {
  CUdeviceptr pointer = 0;
  const CUresult result = driver::cuMemAllocManaged(&pointer, size, attach_);
  *base = pointer;
  return result;
}

Bytes ManagedSource::available(Bytes /*wanted*/) {
  std::size_t free_on_device = 0;
  std::size_t total = 0;
  driver::cuMemGetInfo_v2(&free_on_device, &total);
  const Bytes spare = std::min<Bytes>(free_on_device, free_on_host_);
  budget_.set_spare(spare);
  return spare;
}

// Pages are taken when they are touched, long after the allocation.
void ManagedSource::look_around() {
  if (budget_.held() == 0) return;
  free_on_host_ = host_available();
  const Context::Use use(context(), false);
  if (!use) return;
  const RelaxedCapture relaxed;
  if (const CurrentContext current(context().handle()); current) available(0);
  if (!can_pool_managed_memory(context())) budget_.set_spare(0);
}

// Each side clears the pages that it has, so that none moves.
Cleared ManagedSource::clear(Range range) {
  if (!restore_access(range)) return Cleared::not_at_all;
  // Looking at every page takes longer than the GPU's clear. The host seldom uses a large block without
  // touching either end, and a wrong guess only moves some pages to the GPU.
  if (range.size > kPage && !is_in_memory(range.base) && !is_in_memory(range.base + range.size - 1))
    return queue_clear(range);
  Cleared cleared = Cleared::at_once;
  const auto clear_part = [&](Range part, bool on_host) {
    if (!on_host) return (cleared = queue_clear(part)) == Cleared::queued;
    std::memset(as_pointer(part.base), 0, part.size);
    return true;
  };
  return for_each_run_of_pages(range, std::cref(clear_part)) ? cleared : Cleared::not_at_all;
}

// That is the time of a new block's page faults.
std::chrono::nanoseconds ManagedSource::cost_of_a_miss(Bytes bytes) const {
  return std::chrono::microseconds(100) + std::chrono::microseconds(70) * (bytes / kMiB);
}

bool ManagedSource::other_contexts_may_use_it() const { return several_live_contexts(); }

CUresult ManagedSource::wait_through_real_free() {
  const NoCancellation uncancelled;
  const RelaxedCapture relaxed;
  const CurrentContext current(context().handle());
  CUdeviceptr byte = 0;
  const CUresult result = current.call(driver::cuMemAllocManaged, &byte, 1U, attach_);
  return result == CUDA_SUCCESS ? driver::cuMemFree_v2(byte) : result;
}

}  // namespace cupool
