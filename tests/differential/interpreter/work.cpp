// Work on streams other than copies, and the streams, events, graphs and contexts that it runs in.
#include <memory>

#include "tests/differential/interpreter/objects.h"

namespace {

std::array<CUevent, kNames> events;
CUgraphExec graph = nullptr;

CUevent& event_of(const Operation& operation) { return events.at(operation.number("event")); }

}  // namespace

VERB(fill) {
  const Block& block = block_of(operation);
  const CUdeviceptr start = block.address + operation.number("at");
  const Shape shape(operation, block);
  const unsigned char value = operation.value();
  CUstream stream = stream_of(operation);
  const std::string form = operation.word("form");
  if (form == "rows")
    return words(cuMemsetD2D8Async(start, shape.pitch, value, shape.width, shape.rows, stream));
  if (form == "words") return words(cuMemsetD32Async(start, value * 0x0101'0101U, shape.size / 4, stream));
  return words(operation.has("blocking") ? cuMemsetD8(start, value, shape.size)
                                         : cuMemsetD8Async(start, value, shape.size, stream));
}

VERB(toggle) {
  const Block& block = block_of(operation);
  const Kernels& kernels = context_of(operation).kernels;
  return words(
      operation.has("packed")
          ? kernels.toggle_packed(stream_of(operation), {block.address, block.size, operation.value()})
          : kernels.toggle(stream_of(operation), block.address, block.size, operation.value()));
}

VERB(callback) {
  using Job = std::pair<Block, unsigned char>;
  const auto write = [](void* given) {
    const std::unique_ptr<Job> job(static_cast<Job*>(given));
    write_bytes(job->first, job->second, true);
  };
  return words(
      cuLaunchHostFunc(stream_of(operation), write, new Job(block_of(operation), operation.value())));
}

VERB(delay) {
  context_of(operation).kernels.delay(stream_of(operation),
                                      std::chrono::microseconds(operation.number("us")));
  return "done";
}

VERB(hold) {
  const Context& context = context_of(operation);
  const auto kernel = operation.has("everywhere") ? &Kernels::hog : &Kernels::spin;
  (context.kernels.*kernel)(stream_of(operation), address_of(context.gate));
  return "done";
}

VERB(open) {
  for (std::optional<Context>& context : contexts) {
    if (context) context->open_gate();
  }
  return "done";
}

VERB(pause) {
  std::this_thread::sleep_for(std::chrono::microseconds(operation.number("us")));
  return "done";
}

VERB(create_stream) {
  const unsigned flags = operation.has("blocking") ? CU_STREAM_DEFAULT : CU_STREAM_NON_BLOCKING;
  return words(cuStreamCreate(&streams.at(operation.number("stream")), flags));
}

VERB(destroy_stream) { return words(cuStreamDestroy(stream_of(operation))); }

// Each record has a new event, which belongs to the stream's context.
VERB(record) { return words(cuEventRecord(event_of(operation) = create_event(), stream_of(operation))); }

VERB(follow) { return words(cuStreamWaitEvent(stream_of(operation), event_of(operation), 0)); }

VERB(sync) {
  if (operation.has("event")) return words(cuEventSynchronize(event_of(operation)));
  return words(operation.has("stream") ? cuStreamSynchronize(stream_of(operation)) : cuCtxSynchronize());
}

// Waits without a synchronization, which would also empty the driver's pools.
VERB(poll) {
  for (;; std::this_thread::yield()) {
    if (const CUresult result = cuStreamQuery(stream_of(operation)); result != CUDA_ERROR_NOT_READY)
      return words(result);
  }
}

VERB(capture) {
  const std::map<std::string, CUstreamCaptureMode> modes{{"global", CU_STREAM_CAPTURE_MODE_GLOBAL},
                                                         {"thread", CU_STREAM_CAPTURE_MODE_THREAD_LOCAL},
                                                         {"relaxed", CU_STREAM_CAPTURE_MODE_RELAXED}};
  return words(cuStreamBeginCapture(stream_of(operation), modes.at(operation.word("mode"))));
}

VERB(end_capture) {
  CUgraph captured = nullptr;
  const CUresult result = cuStreamEndCapture(stream_of(operation), &captured);
  return words(result == CUDA_SUCCESS ? cuGraphInstantiate(&graph, captured, 0) : result);
}

VERB(launch_graph) { return words(cuGraphLaunch(graph, stream_of(operation))); }

VERB(create_context) {
  create_context();
  contexts.at(1).emplace();
  return words(cuCtxPopCurrent(nullptr));
}

VERB(end_context) {
  std::optional<Context>& context = contexts.at(operation.number("context"));
  const bool primary = operation.number("context") == 0;
  const CUresult result = primary ? cuDevicePrimaryCtxReset(0) : cuCtxDestroy(context->handle);
  context.reset();
  if (primary) {
    use_primary_context();
    context.emplace();
  }
  return words(result);
}
