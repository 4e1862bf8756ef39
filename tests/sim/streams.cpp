// Streams, events and graph capture.
#include <algorithm>

#include "tests/sim/model.h"

using namespace sim;

namespace {

std::shared_ptr<Queue> new_queue() {
  return std::make_shared<Queue>(Queue{.context = current_owner(), .id = world().next_id++});
}

Point end_of_queue(const std::shared_ptr<Queue>& queue) { return {queue, queue->done + queue->work.size()}; }

Context* context_or_current(CUcontext handle) {
  return handle != nullptr ? reinterpret_cast<Context*>(handle)->owner() : current_owner();
}

CUresult refuse_if_capturing(Context* context) {
  const bool any = invalidate_captures([&](const Queue& queue) { return queue.context == context; });
  return any ? CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED : health_of(context);
}

}  // namespace

std::shared_ptr<Queue> sim::queue_of(CUstream stream) {
  if (stream != nullptr && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD) {
    const auto found = world().streams.find(stream);
    return found != world().streams.end() ? found->second : nullptr;
  }
  if (this_thread.current() == nullptr) return nullptr;
  auto& queue = world().default_streams[{
      current_owner(), stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id()}];
  return queue != nullptr ? queue : queue = new_queue();
}

void sim::enqueue(const std::shared_ptr<Queue>& queue, Work work) {
  if (queue->capture) return queue->capture->graph.push_back(std::move(work));
  if (queue->work.empty()) world().busy.push_back(queue);
  if (std::exchange(queue->fences_seen, queue->context->fences) != queue->context->fences) {
    queue->work.emplace_back([fence = queue->context->fence] { return reached(fence); });
  }
  queue->work.push_back(std::move(work));
}

void sim::follow_blocking_streams(const std::shared_ptr<Queue>& queue) {
  const auto found = world().default_streams.find({queue->context, std::thread::id()});
  if (found == world().default_streams.end() || queue->capture) return;
  const std::shared_ptr<Queue> legacy = found->second;
  Points points = end_of(queue->context);
  std::erase_if(points, [&](const Point& point) {
    return point.first == queue ||
           !(queue == legacy ? point.first->blocking : queue->blocking && point.first == legacy);
  });
  if (!points.empty()) enqueue(queue, [points] { return reached(points); });
}

void sim::wait_for_a_connection(const std::shared_ptr<Queue>& queue) {
  Points backlogs = end_of(queue->context);
  std::erase_if(backlogs, [](const Point& point) { return point.first->work.size() <= 1; });
  if (std::ssize(backlogs) >= setting("CUDA_DEVICE_MAX_CONNECTIONS", 8))
    enqueue(queue, [first = backlogs.front()] { return reached({first}); });
}

void sim::run_ready_work() {
  for (bool progress = true; std::exchange(progress, false);) {
    for (const auto& queue : world().busy) {
      for (; !queue->work.empty() && (queue->context->fault != CUDA_SUCCESS || queue->work.front()());
           progress = true) {
        queue->work.pop_front();
        ++queue->done;
      }
    }
  }
  std::erase_if(world().busy, [](const auto& queue) { return queue->work.empty(); });
}

Points sim::end_of(Context* context) {
  Points points;
  for (const auto& queue : world().busy) {
    if (queue->context == context) points.push_back(end_of_queue(queue));
  }
  return points;
}

bool sim::reached(const Points& points) {
  return std::ranges::all_of(points, [](const Point& point) { return point.first->done >= point.second; });
}

#define SIM_EVENT(event)                         \
  const auto known = world().events.find(event); \
  if (known == world().events.end()) return CUDA_ERROR_INVALID_HANDLE

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
  SIM_ENTER(kContext | kHealth);
  // The lowest free handle, so that handles are reused.
  unsigned long long number = 16;
  while (world().streams.contains(handle_for<CUstream>(number))) ++number;
  world().streams[*stream = handle_for<CUstream>(number)] = new_queue();
  world().streams[*stream]->blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
  return CUDA_SUCCESS;
}

CUresult cuGreenCtxStreamCreate(CUstream* stream, CUgreenCtx /*green*/, unsigned flags, int /*priority*/) {
  return cuStreamCreate(stream, flags);
}

CUresult cuStreamDestroy(CUstream stream) {
  SIM_ENTER(kNothing);
  SIM_QUEUE(stream);
  std::erase(world().capturing, queue);
  world().streams.erase(stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  SIM_ENTER(kHealth);
  SIM_QUEUE(stream);
  if (setting("SIM_NO_STREAM_IDS", 0) != 0) return CUDA_ERROR_UNKNOWN;
  *id = queue->id;
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  SIM_ENTER(kHealth);
  SIM_QUEUE(stream);
  *context = reinterpret_cast<CUcontext>(queue->context);
  return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx_v2(CUstream stream, CUcontext* context, CUgreenCtx* green) {
  SIM_ENTER(kContext | kHealth);
  SIM_QUEUE(stream);
  *context = reinterpret_cast<CUcontext>(queue->context);
  *green = reinterpret_cast<CUgreenCtx>(this_thread.current() != current_owner() ? this_thread.current()
                                                                                 : nullptr);
  return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream stream) {
  SIM_ENTER(kHealth);
  SIM_QUEUE(stream);
  const bool covers_others = stream == nullptr || stream == CU_STREAM_LEGACY;
  const bool others_busy = std::ranges::any_of(
      world().busy, [&](const auto& other) { return other->blocking && other->context == queue->context; });
  return queue->work.empty() && !(covers_others && others_busy) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream stream) {
  SIM_ENTER(kHealth | kNoCapture);
  SIM_QUEUE(stream);
  call.wait_until([end = end_of_queue(queue)] { return reached({end}); });
  release_after_synchronization();
  return health_of(queue->context);
}

CUresult cuCtxSynchronize() {
  SIM_ENTER(kContext | kHealth);
  const CUresult refusal = refuse_if_capturing(current_owner());
  const CUresult result = refusal != CUDA_SUCCESS ? refusal : call.wait_for(current_owner());
  release_after_synchronization();
  return result;
}

CUresult cuEventDestroy(CUevent event) {
  SIM_ENTER(kNothing);
  return world().events.erase(event) != 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  SIM_ENTER(kContext | kHealth);
  if ((flags & CU_EVENT_BLOCKING_SYNC) != 0) ++world().calls["blocking event"];
  world().events[*event = handle_for<CUevent>(world().next_id++)] = {current_owner(), {}};
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  SIM_ENTER(kHealth);
  SIM_QUEUE(stream);
  SIM_EVENT(event);
  if (known->second.first != queue->context) return CUDA_ERROR_INVALID_HANDLE;
  follow_blocking_streams(queue);
  known->second.second = {end_of_queue(queue)};
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  SIM_ENTER(kHealth);
  SIM_QUEUE(stream);
  SIM_EVENT(event);
  follow_blocking_streams(queue);
  enqueue(queue, [points = known->second.second] { return reached(points); });
  return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
  SIM_ENTER(kNoCapture);
  SIM_EVENT(event);
  return reached(known->second.second) ? health_of(known->second.first) : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent event) {
  SIM_ENTER(kNoCapture);
  SIM_EVENT(event);
  const auto recorded = known->second;
  call.wait_until([&] { return reached(recorded.second); });
  release_after_synchronization();
  return health_of(recorded.first);
}

CUresult cuCtxRecordEvent(CUcontext context, CUevent event) {
  SIM_ENTER(kNothing);
  SIM_EVENT(event);
  known->second.second = end_of(context_or_current(context));
  return refuse_if_capturing(context_or_current(context));
}

CUresult cuCtxWaitEvent(CUcontext handle, CUevent event) {
  SIM_ENTER(kNothing);
  SIM_EVENT(event);
  Context* context = context_or_current(handle);
  std::erase_if(context->fence, [](const Point& point) { return reached({point}); });
  for (const Point& point : known->second.second) {
    std::erase_if(context->fence,
                  [&](const Point& old) { return old.first == point.first && old.second <= point.second; });
    context->fence.push_back(point);
  }
  ++context->fences;
  return refuse_if_capturing(context);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  SIM_ENTER(kNothing);
  std::swap(*mode, this_thread.capture_mode);
  return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode) {
  SIM_ENTER(kHealth | kNoFreeWaiting);
  SIM_QUEUE(stream);
  if (queue->capture) return CUDA_ERROR_ILLEGAL_STATE;
  queue->capture = {.mode = mode, .thread = std::this_thread::get_id()};
  world().capturing.push_back(queue);
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  SIM_ENTER(kNothing);
  SIM_QUEUE(stream);
  if (!queue->capture) return CUDA_ERROR_ILLEGAL_STATE;
  const Capture capture = *queue->capture;
  queue->capture.reset();
  std::erase(world().capturing, queue);
  *graph = nullptr;
  if (capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture.thread != std::this_thread::get_id()) {
    return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
  }
  if (capture.invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  world().graphs[world().next_id] = capture.graph;
  *graph = handle_for<CUgraph>(world().next_id++);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  SIM_ENTER(stream == CU_STREAM_LEGACY ? kContext : kNothing);
  SIM_QUEUE(stream);
  const auto holds_legacy = [&](const auto& other) {
    return other->blocking && other->context == queue->context;
  };
  if (stream == CU_STREAM_LEGACY && std::ranges::any_of(world().capturing, holds_legacy))
    return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  *status = queue->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  SIM_ENTER(kContext | kHealth);
  *executable = reinterpret_cast<CUgraphExec>(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  SIM_ENTER(kHealth | kNoFreeWaiting);
  SIM_QUEUE(stream);
  follow_blocking_streams(queue);
  for (const Work& work : world().graphs.at(reinterpret_cast<std::uintptr_t>(executable)))
    enqueue(queue, work);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph /*graph*/) { return CUDA_SUCCESS; }
