#include "shim/life/reports.h"

#include <unistd.h>

#include <cerrno>

#include "config/text.h"
#include "pool/formats/report.h"
#include "shim/base/activity.h"
#include "shim/base/files.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/copy/staged_copy.h"
#include "shim/life/call_stacks.h"
#include "shim/life/report_signal.h"
#include "shim/memory/pools.h"

namespace cupool {
namespace {

using namespace std::chrono_literals;

// Orders the writers of the main report, so that a periodic one cannot replace the final one.
constinit SpinLock main_lock;
constinit OutputFile* main_file CUPOOL_GUARDED_BY(main_lock) = nullptr;
constinit std::atomic<unsigned> reports_numbered = 0;
constinit WarnOnce warn_of_failure;

Report build_report(const char* reason, Detail detail) {
  std::vector<CudaPool*> pools;
  for_each_pool([&](CudaPool& pool) {
    if (!pool.identity().staging) pools.insert(pools.begin(), &pool);
  });
  std::ranges::stable_sort(
      pools, {}, [](CudaPool* pool) { return std::pair(pool->identity().kind, pool->identity().device); });

  Report report(reason, identify_this_process(), settings(), uptime(), listening_signal());
  for (CudaPool* pool : pools) {
    if (!pool->pool().responsive())
      throw std::runtime_error("no report: the program was interrupted inside an allocation");
    report.add_pool(pool->identity(), pool->pool(), detail, pool->context().wait_reason());
  }
  for_each_broker([&](const Broker& broker, std::optional<int> device) {
    report.add_slack(device, broker, detail == Detail::full && allowance_is_promised());
  });
  CallCounts calls = counted_calls();
  // The quickest calls are counted only once.
  if (settings().pool == PoolMode::on)
    calls.reasons.at(static_cast<std::size_t>(Reason::small_copy)) =
        calls.ways.at(static_cast<std::size_t>(Way::small_copies));
  JsonWriter& json = report.end_pools(calls);
  add_copy_counts(json);
  add_call_stacks(json, report.sites());
  log_violations(report.violations());
  return report;
}

bool written(int error, const std::string& path) {
  if (error != 0) warn_of_failure("cannot write the report " + printable(path) + ": " + errno_text(error));
  return error == 0;
}

void warn_of(const std::exception& error) noexcept {
  const bool memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
  warn_of_failure(memory ? "cannot write the report: out of host memory" : error.what());
}

}  // namespace

bool write_main_report(const char* reason) noexcept {
  bool consistent = true;
  if ((settings().report.empty() && !settings().strict) || !main_lock.responsive()) return consistent;
  try {
    const Locked locked(main_lock);
    const Report report = build_report(reason, Detail::full);
    consistent = report.violations().empty();
    if (settings().report.empty() || !report.has_activity()) return consistent;
    if (settings().report == "stderr") {
      write_all(STDERR_FILENO, report.text());
    } else if (main_file != nullptr) {
      written(replace_file(*main_file, report.text()), main_file->path);
    } else {
      OutputFile file{output_path(settings().report, kDefaultReportName)};
      const int error = claim_file(file, report.text(), load_time());
      if (written(error, file.path)) main_file = new OutputFile(std::move(file));
    }
  } catch (const std::exception& error) {
    warn_of(error);
  }
  return consistent;
}

std::string write_numbered_report(const char* reason) noexcept {
  if (settings().report.empty()) return "";
  try {
    const Report report = build_report(reason, Detail::full);
    OutputFile file{settings().report};
    std::string& path = file.path;
    int error = 0;
    if (path == "stderr") {
      error = write_all(STDERR_FILENO, report.text());
    } else {
      path = output_path(path, kDefaultReportName);
      if (!written_in_place(path)) path = tag_path(path, reason + ('-' + std::to_string(++reports_numbered)));
      error = claim_file(file, report.text(), load_time());
    }
    if (!report.violations().empty()) end_if_strict(kExitInconsistent);
    return written(error, path) ? path : "";
  } catch (const std::exception& error) {
    warn_of(error);
    return "";
  }
}

bool write_report_to(const std::string& pattern) noexcept {
  try {
    OutputFile file{output_path(pattern, kDefaultReportName)};
    return written(replace_file(file, build_report("api", Detail::full).text()), file.path);
  } catch (const std::exception& error) {
    warn_of(error);
    return false;
  }
}

// Some programs run out of memory on purpose, again and again, so the pause doubles each time.
void report_out_of_memory(bool beyond_capacity) noexcept {
  struct Pause {
    std::atomic<Nanoseconds> not_before = 0;
    std::atomic<unsigned> reports = 0;
  };
  // A probe for an impossible size must not silence the failure that follows it.
  static constinit Pause after_probe;
  static constinit Pause after_failure;
  auto& [not_before, reports] = beyond_capacity ? after_probe : after_failure;
  const Nanoseconds now = uptime();
  Nanoseconds due = not_before;
  if (now < due || !not_before.compare_exchange_strong(
                       due, now + (in_nanoseconds(10s) << std::min(reports.load(), 20U)))) {
    return;
  }
  ++reports;
  write_numbered_report("out-of-memory");
}

std::string totals_report() { return build_report("watch", Detail::totals).text(); }

}  // namespace cupool
