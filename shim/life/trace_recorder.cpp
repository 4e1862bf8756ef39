#include "shim/life/trace_recorder.h"

#include <unistd.h>

#include <memory>

#include "config/text.h"
#include "shim/base/files.h"
#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/base/worker.h"

namespace cupool {
namespace {

constexpr std::size_t kBufferedEvents = 32768;

struct Recorder {
  SpinLock lock;
  std::vector<TraceEvent> filling CUPOOL_GUARDED_BY(lock);
  alignas(64) SpinLock writing_lock;
  std::vector<TraceEvent> writing CUPOOL_GUARDED_BY(writing_lock);
  std::vector<char> text CUPOOL_GUARDED_BY(writing_lock);
  OutputFile file;
};

constinit Recorder* recorder = nullptr;
constinit thread_local std::uint32_t thread_id = 0;

void stop_trace(const std::string& path, int error) {
  detail::tracing = false;
  static constinit WarnOnce warn;
  warn("the trace stops: cannot write " + printable(path) + ": " + errno_text(error));
}

std::chrono::milliseconds write_buffered() {
  const Locked locked(recorder->writing_lock);
  recorder->writing.clear();
  {
    const Locked locked_for_swap(recorder->lock);
    recorder->writing.swap(recorder->filling);
  }
  char* end = recorder->text.data();
  for (const TraceEvent& event : recorder->writing) end = format_trace_row(end, event);
  if (!recorder->writing.empty() && detail::tracing) {
    if (const int error = append_to_file(recorder->file.path, {recorder->text.data(), end}))
      stop_trace(recorder->file.path, error);
  }
  return std::chrono::seconds(1);
}

constinit Worker writer("cupool-trace", &write_buffered);

}  // namespace

void start_trace() {
  if (settings().trace.empty()) return;
  auto started = std::make_unique<Recorder>();
  {
    const Locked locked(started->lock);
    const Locked locked_for_writing(started->writing_lock);
    started->filling.reserve(kBufferedEvents);
    started->writing.reserve(kBufferedEvents);
    started->text.resize(kBufferedEvents * kLongestTraceRow);
  }
  started->file.path = output_path(settings().trace, kDefaultTraceName);
  if (const int error = claim_file(started->file, kTraceHeader, load_time()))
    return stop_trace(started->file.path, error);
  recorder = started.release();
  detail::tracing = true;
  if (!writer.start()) detail::tracing = false;
}

void finish_trace() {
  if (!detail::tracing) return;
  writer.stop();
  // exit() may come from a signal handler that interrupted the holder of either lock.
  if (!recorder->lock.responsive() || !recorder->writing_lock.responsive()) return;
  write_buffered();
  detail::tracing = false;
}

void detail::record(const PoolIdentity& pool, TraceEvent event) {
  if (thread_id == 0) thread_id = static_cast<std::uint32_t>(gettid());
  event.thread = thread_id;
  event.kind = pool.kind;
  event.device = static_cast<std::uint16_t>(pool.device);
  event.time = uptime();
  // A full buffer makes the caller wait for the disk: memory stays bounded and no event is lost.
  for (Backoff backoff; tracing.load(std::memory_order_acquire); backoff.wait()) {
    const Locked locked(recorder->lock);
    if (recorder->filling.size() == kBufferedEvents) continue;
    recorder->filling.push_back(event);
    if (recorder->filling.size() == kBufferedEvents / 2) writer.wake();
    return;
  }
}

void trace_loss_of_live_blocks(const PoolIdentity& identity, const Pool& pool) noexcept {
  if (!detail::tracing) return;
  try {
    const PoolState state = pool.snapshot();
    for (BlockId id = 0; id < state.arena.blocks().capacity(); ++id) {
      const Block& block = state.arena.blocks()[id];
      if (block.state == BlockState::live) trace_free(identity, block.serial, 0);
    }
  } catch (const std::bad_alloc&) {
    return;  // The blocks stay live in the trace.
  }
}

}  // namespace cupool
