// Advice says only what the report proves. What a bare run would have taken is not in a report, so no saving
// is estimated: cupool try measures it.
#include "cli/views/advice.h"

#include <algorithm>

#include "cli/views/reasons.h"
#include "cli/views/table.h"
#include "config/text.h"

namespace cupool::cli {
namespace {

// Less than a twentieth of the run, or than this, is within the noise of most programs.
bool matters(Nanoseconds time, const Summary& summary) {
  constexpr Nanoseconds kLeast = 10'000'000;
  return time > summary.elapsed_ns / 20 && time > kLeast;
}

std::string of_the_run(Nanoseconds time, const Summary& summary) {
  return human_time(time) + (time > summary.elapsed_ns ? ", summed over threads, in this " : " of this ") +
         human_time(summary.elapsed_ns) + " run";
}

std::string advice_on(const Refusal& refusal) {
  if (refusal.stranded != 0 && refusal.stranded + refusal.obtainable >= refusal.requested)
    return "The refused request would have fitted but for memory stranded in segments: raise CUPOOL_FITS, or "
           "set CUPOOL_CARVE=off.";
  if (refusal.by_limit)
    return "A limit refused memory that the program wanted: raise CUPOOL_LIMIT or CUPOOL_PINNED_LIMIT.";
  if (refusal.held_elsewhere != 0 && refusal.held_elsewhere + refusal.obtainable >= refusal.requested)
    return "The refused request would have fitted but for " + human_bytes(refusal.held_elsewhere) +
           " held outside this pool: by other processes or their caches, by the driver, or as another kind "
           "of memory. nvidia-smi shows who.";
  return "Memory ran out, and not because of this pool's cache: the program asked for more than there is.";
}

const char* cure_for_misses(const Summary& summary) {
  const auto has_little_room = [](const PoolFigures& pool) {
    const Bytes room = pool.limit.value_or(pool.capacity_bytes);
    return room != 0 && pool.peak_occupied_bytes > room / 4 * 3;
  };
  if (std::ranges::any_of(summary.pools, has_little_room))
    return "the program leaves the cache little room, so cupool may not help.";
  return summary.reason == "replay" ? "run cupool tune." : "record a CUPOOL_TRACE and run cupool tune.";
}

void advise_on_faults(const Summary& summary, Strings& advice) {
  if (!summary.consistent)
    advice.emplace_back(
        "cupool's records are damaged. Run again with CUPOOL_CHECK=always to find the moment.");
  if (summary.total().misuses() != 0) {
    advice.emplace_back("The program makes invalid frees. compute-sanitizer shows where.");
  }
  // Earlier refusals may be the program probing for the largest block.
  if (!summary.refusals.empty()) advice.push_back(advice_on(summary.refusals.back()));
}

void advise_on_bare_run(const Summary& summary, Strings& advice) {
  if (!summary.counts_every_way) {
    advice.emplace_back(
        "This report leaves out managed and stream-ordered memory and copies. Run again to count them.");
    return;
  }
  Nanoseconds within_reach = 0;
  for (const Way way : {Way::device, Way::pinned, Way::managed, Way::stream_ordered, Way::pageable_copies})
    within_reach += summary.activities.at(static_cast<std::size_t>(way)).ns;
  std::string text = "The calls that cupool can speed up took " + of_the_run(within_reach, summary) +
                     ", waits for the GPU included.";
  // Neither of these costs shows in the time of a call that cupool counts.
  if (summary.total(MemoryKind::managed).frees != 0)
    text += " Page faults on new managed memory come on top.";
  if (summary.activities.at(static_cast<std::size_t>(Way::stream_ordered)).calls != 0)
    text += " So does emptying the driver's pool at each synchronization.";
  advice.push_back(text);
}

void advise_on_reasons(const Summary& summary, Strings& advice) {
  for (const auto& [what, cure, activity] : reasons_of(summary)) {
    if (cure.empty() || !matters(activity.ns, summary)) continue;
    advice.push_back("The driver spent " + of_the_run(activity.ns, summary) + " on " + std::string(what) +
                     ". " + std::string(cure));
  }
}

void advise_on_pools(const Summary& summary, Strings& advice) {
  // Fewer say nothing of a share, unless they took long.
  constexpr std::uint64_t kManyAllocations = 1000;
  const PoolFigures all = summary.total();
  const auto fell_back =
      std::ranges::find_if(summary.pools, [](const auto& pool) { return !pool.waits_because.empty(); });
  if (matters(all.free_wait_ns, summary) && fell_back != summary.pools.end()) {
    advice.push_back("Frees waited for the GPU for " + of_the_run(all.free_wait_ns, summary) +
                     ", despite CUPOOL_FREE, because " + fell_back->waits_because + '.');
  }
  const Nanoseconds pinning = summary.total(MemoryKind::pinned).driver_allocation_ns;
  if (matters(pinning, summary) && summary.pinned_backing == "driver")
    advice.push_back("Pinning memory took " + of_the_run(pinning, summary) +
                     ": see CUPOOL_PINNED_BACKING=shared.");

  // A miss that no free came before is one that no cache could have served.
  const std::uint64_t avoidable = std::min(all.misses, all.frees);
  if (avoidable > all.allocations / 20 && avoidable > all.live_block_count &&
      (all.allocations >= kManyAllocations || matters(all.driver_ns(), summary))) {
    advice.push_back(percent(all.misses, all.allocations) +
                     " of allocations reached the driver: " + cure_for_misses(summary));
  } else if (all.allocations != 0 && all.frees <= all.misses + all.live_block_count &&
             all.hits < kManyAllocations + all.misses) {
    advice.emplace_back("This program allocates once or has its own pool, so the cache has little to reuse.");
  }
}

}  // namespace

Strings advice_for(const Summary& summary) {
  Strings advice;
  advise_on_faults(summary, advice);
  advise_on_reasons(summary, advice);
  summary.pool_mode == "observe" ? advise_on_bare_run(summary, advice) : advise_on_pools(summary, advice);
  if (summary.reason == "exit") advice.emplace_back("cupool try -- PROGRAM measures what cupool gains.");
  if (advice.empty()) advice.emplace_back("Nothing to change.");
  return advice;
}

}  // namespace cupool::cli
