#include "cli/advice.h"

#include <algorithm>

#include "cli/table.h"
#include "config/text.h"

namespace cupool::cli {
namespace {

std::string of_the_run(std::uint64_t time, const Summary& summary) {
  return human_time(time) + " of this " + human_time(summary.elapsed_ns) + " run";
}

const char* advice_on(const Refusal& refusal) {
  if (refusal.stranded != 0 && refusal.stranded + refusal.obtainable >= refusal.requested)
    return "The refused request would have fitted but for memory stranded in segments: set CUPOOL_CARVE=off.";
  return refusal.by_limit
             ? "A limit refused memory that the program wanted: raise CUPOOL_LIMIT or CUPOOL_PINNED_LIMIT."
             : "Memory ran out, and not because of the cache: the program asked for more than there is.";
}

const char* cure_for_misses(const Summary& summary) {
  const auto near_limit = [](const PoolFigures& pool) {
    return pool.limit && pool.peak_occupied_bytes > *pool.limit / 4 * 3;
  };
  if (std::ranges::any_of(summary.pools, near_limit)) return "the limit leaves the cache little room.";
  return summary.reason == "replay" ? "run cupool tune." : "record a CUPOOL_TRACE and run cupool tune.";
}

void advise_on_faults(const Summary& summary, Strings& advice) {
  if (!summary.consistent)
    advice.emplace_back(
        "cupool's records are damaged. Run again with CUPOOL_CHECK=always to find the moment.");
  if (summary.total().misuses() != 0) {
    advice.emplace_back(
        "The program makes invalid frees. compute-sanitizer with CUPOOL_POOL=observe shows where.");
  }
  // Earlier refusals may be the program probing for the largest block.
  if (!summary.refusals.empty()) advice.emplace_back(advice_on(summary.refusals.back()));
  if (summary.leaks() != 0 && summary.sites.empty())
    advice.emplace_back("Run with CUPOOL_STACKS=on to see who allocated the leaked blocks.");
}

void advise_on_speed(const Summary& summary, Strings& advice) {
  const PoolFigures all = summary.total();
  const PoolFigures pinned = summary.total(MemoryKind::pinned);
  const auto matters = [&](std::uint64_t time) {
    return time > summary.elapsed_ns / 20 && time > 10'000'000;
  };
  if (summary.pool_mode == "observe") {
    advice.push_back("Allocations and frees took " + of_the_run(all.driver_ns(), summary) +
                     (matters(all.driver_ns()) ? ". Estimate: CUPOOL_POOL=on saves up to that much; the "
                                                 "frees' share includes waiting for the GPU."
                                               : ", so cupool has little to save."));
    return;
  }
  if (matters(all.free_wait_ns)) {
    const auto fell_back =
        std::ranges::find_if(summary.pools, [](const auto& pool) { return !pool.waits_because.empty(); });
    advice.push_back("Frees waited " + of_the_run(all.free_wait_ns, summary) +
                     (fell_back == summary.pools.end()
                          ? ": see CUPOOL_FREE."
                          : ", despite CUPOOL_FREE, because " + fell_back->waits_because + '.'));
  }
  if (matters(pinned.driver_allocation_ns) && summary.pinned_backing != "huge") {
    advice.push_back("Pinning memory took " + of_the_run(pinned.driver_allocation_ns, summary) +
                     ": see CUPOOL_PINNED_BACKING=huge.");
  }
  // Blocks that are never freed, or only at the end, leave a cache nothing to reuse.
  if (all.allocations != 0 && all.frees <= all.misses + all.live_block_count &&
      all.hits < 1000 + all.misses) {
    advice.emplace_back("This program allocates once or has its own pool; cupool gains nothing here.");
  } else if (all.allocations >= 1000 && all.misses > all.allocations / 20) {
    advice.push_back(percent(all.misses, all.allocations) +
                     " of allocations reached the driver: " + cure_for_misses(summary));
  } else if (all.misses != 0 && all.driver_allocation_ns != 0) {
    const double saved = static_cast<double>(all.driver_allocation_ns) / static_cast<double>(all.misses) *
                         static_cast<double>(all.hits);
    advice.push_back(
        "Estimate: the cache saved up to " + human_time(static_cast<std::uint64_t>(std::min(saved, 1e18))) +
        " (hits times the mean cost of a miss). cupool diff against a CUPOOL_POOL=observe run measures it.");
  }
}

}  // namespace

Strings advice_for(const Summary& summary) {
  Strings advice;
  advise_on_faults(summary, advice);
  advise_on_speed(summary, advice);
  if (advice.empty()) advice.emplace_back("Nothing to change.");
  return advice;
}

}  // namespace cupool::cli
