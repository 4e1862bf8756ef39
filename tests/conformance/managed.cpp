#include <sys/wait.h>
#include <unistd.h>

#include <sstream>

#include "tests/conformance/observe.h"

namespace {

// Whole host pages, since advice applies to those.
constexpr std::array kSizes{16 * kKiB, 6 * kMiB};

CUdeviceptr allocate_managed(std::size_t bytes) { return allocate(bytes, Memory::managed); }
bool finished(CUstream stream) { return cuStreamQuery(stream) == CUDA_SUCCESS; }

void observe_range(const std::string& what, CUdeviceptr address, std::size_t bytes) {
  std::ostringstream line;
  for (int number = CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY;
       number <= CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID; ++number) {
    auto attribute = static_cast<CUmem_range_attribute>(number);
    int one = 99;
    int of_many = 99;
    void* out = &of_many;
    std::size_t size = sizeof(of_many);
    line << ' ' << cuMemRangeGetAttribute(&one, sizeof(one), attribute, address, bytes);
    line << '/' << cuMemRangeGetAttributes(&out, &size, &attribute, 1, address, bytes) << ':' << one << '/'
         << of_many;
  }
  observe(what, line.str());
}

void give_all_hints(CUdeviceptr block, std::size_t bytes, CUstream stream) {
  OK(cuMemAdvise(block, bytes, CU_MEM_ADVISE_SET_READ_MOSTLY, location_of(0)));
  OK(cuMemAdvise(block, bytes, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, location_of(0)));
  for (const CUdevice place : {0, CU_DEVICE_CPU})
    OK(cuMemAdvise(block, bytes, CU_MEM_ADVISE_SET_ACCESSED_BY, location_of(place)));
  OK(cuMemPrefetchAsync(block, bytes, location_of(0), 0, stream));
  OK(cuStreamAttachMemAsync(stream, block, bytes, CU_MEM_ATTACH_SINGLE));
}

// What each call that takes a range says to this one.
void observe_range_calls(const std::string& what, CUdeviceptr address, std::size_t bytes, CUstream stream) {
  CUmemLocation device = location_of(0);
  std::size_t first = 0;
  observe(what + " advise", cuMemAdvise(address, bytes, CU_MEM_ADVISE_SET_PREFERRED_LOCATION, device));
  observe(what + " prefetch", cuMemPrefetchAsync(address, bytes, device, 0, stream));
  observe(what + " prefetch batch",
          cuMemPrefetchBatchAsync(&address, &bytes, 1, &device, &first, 1, 0, stream));
  observe(what + " discard", cuMemDiscardBatchAsync(&address, &bytes, 1, 0, stream));
  observe(what + " attach", cuStreamAttachMemAsync(stream, address, bytes, CU_MEM_ATTACH_SINGLE));
  OK(cuStreamSynchronize(stream));
  observe_range(what + " query", address, bytes);
}

}  // namespace

void observe_managed_queries() {
  begin_managed_pooling();
  observe_block(Memory::managed, 1000);
  observe_block(Memory::managed, 3 * kMiB + 1);
}

void observe_managed_hints() {
  begin_managed_pooling();
  CUstream stream = create_stream();
  for (const std::size_t bytes : kSizes) {
    const std::string name = "managed " + std::to_string(bytes);
    const CUdeviceptr neighbour = allocate_managed(bytes);
    CUdeviceptr block = allocate_managed(bytes);
    observe_range(name + " new", block, bytes);
    give_all_hints(block, bytes, stream);
    observe_range(name + " with hints", block, bytes);
    observe_range(name + " its neighbour", neighbour, bytes);
    OK(cuMemFree(block));

    block = allocate_managed(bytes);
    observe_range(name + " after reuse", block, bytes);
    OK(cuMemPrefetchAsync(block, bytes / 2 - 1, location_of(0), 0, stream));
    observe_range(name + " half prefetched, that half", block, bytes / 2);
    observe_range(name + " half prefetched, all", block, bytes);
    CUdeviceptr rest = block + bytes / 2;
    std::size_t size = bytes / 2;
    std::size_t first = 0;
    CUmemLocation device = location_of(0);
    OK(cuMemPrefetchBatchAsync(&rest, &size, 1, &device, &first, 1, 0, stream));
    observe_range(name + " prefetched in halves", block, bytes);
    for (const CUdeviceptr each : {block, neighbour}) OK(cuMemFree(each));
  }
}

void observe_managed_errors() {
  begin_managed_pooling();
  CUstream stream = create_stream();
  CUdeviceptr block = 0;
  for (const unsigned flags : {0U, 1U, 2U, 3U, 4U}) {
    const CUresult result = cuMemAllocManaged(&block, 4 * kKiB, flags);
    observe("managed flags " + std::to_string(flags), result,
            result == CUDA_SUCCESS ? cuMemFree(block) : result);
  }
  observe("managed size 0", cuMemAllocManaged(&block, 0, CU_MEM_ATTACH_GLOBAL));
  observe("managed into null", cuMemAllocManaged(nullptr, 1, CU_MEM_ATTACH_GLOBAL));
  for (const std::size_t bytes : kSizes) {
    const std::string name = "managed " + std::to_string(bytes);
    block = allocate_managed(bytes);
    const CUdeviceptr neighbour = allocate_managed(bytes);
    observe_range_calls(name + " whole", block, bytes, stream);
    observe_range_calls(name + " first half", block, bytes / 2, stream);
    observe_range_calls(name + " second half", block + bytes / 2, bytes / 2, stream);
    observe_range_calls(name + " past the end", block + bytes / 2, bytes, stream);
    observe_range_calls(name + " no bytes", block, 0, stream);
    observe(name + " attach to the null stream",
            cuStreamAttachMemAsync(nullptr, block, 0, CU_MEM_ATTACH_SINGLE));
    observe(name + " attach with unknown flags", cuStreamAttachMemAsync(stream, block, 0, 8));
    CUipcMemHandle handle{};
    observe(name + " export", cuIpcGetMemHandle(&handle, block));
    observe(name + " register", cuMemHostRegister(pointer_to(block), bytes, 0));
    observe(name + " freed as pinned", cuMemFreeHost(pointer_to(block)));
    observe(name + " freed on a stream", cuMemFreeAsync(block, stream));
    observe(name + " interior free", cuMemFree(block + 512));
    OK(cuMemFree(block));
    observe(name + " double free", cuMemFree(block));
    observe_range_calls(name + " freed", block, bytes, stream);
    OK(cuMemFree(neighbour));
  }
}

void observe_managed_waits() {
  begin_managed_pooling();
  const Kernels kernels;
  CUstream stream = create_stream();
  for (const std::size_t bytes : kSizes) {
    const CUdeviceptr block = allocate_managed(bytes);
    kernels.delay(stream, kLongKernel);
    OK(cuMemFree(block));
    observe("managed free waits", finished(stream));
  }
  for (const CUstreamCaptureMode mode : {CU_STREAM_CAPTURE_MODE_GLOBAL, CU_STREAM_CAPTURE_MODE_RELAXED}) {
    CUdeviceptr block = allocate_managed(4 * kKiB);
    CUgraph graph = nullptr;
    OK(cuStreamBeginCapture(stream, mode));
    observe("managed free under capture", cuMemFree(block));
    observe("capture after it", cuStreamEndCapture(stream, &graph));
    OK(cuStreamBeginCapture(stream, mode));
    observe("managed allocation under capture", try_allocate(Memory::managed, 4 * kKiB, block));
    observe("capture after it", cuStreamEndCapture(stream, &graph));
  }

  const CUdeviceptr block = allocate_managed(4 * kKiB);
  CUcontext other = create_context();
  const Kernels other_kernels;
  CUstream other_stream = create_stream();
  other_kernels.delay(other_stream, kLongKernel);
  OK(cuCtxPopCurrent(nullptr));
  OK(cuMemFree(block));
  OK(cuCtxPushCurrent(other));
  observe("managed free waits for another context", finished(other_stream));
  OK(cuCtxDestroy(other));
}

void observe_managed_ends() {
  begin_managed_pooling();
  CUdeviceptr block = allocate_managed(4 * kKiB);
  *pointer_to(block) = 7;
  const pid_t child = fork();
  if (child == 0) _exit(*pointer_to(block));
  int status = 0;
  waitpid(child, &status, 0);
  observe("a child that reads managed memory", WIFEXITED(status), WEXITSTATUS(status),
          int{*pointer_to(block)});

  give_all_hints(block, 4 * kKiB, create_stream());
  OK(cuDevicePrimaryCtxReset(0));
  use_primary_context();
  observe("managed after a reset", is_allocated(block), cuMemFree(block));
  block = allocate_managed(4 * kKiB);
  observe_range("managed in the next context", block, 4 * kKiB);

  const Kernels kernels;
  kernels.fault(nullptr);
  observe("managed free after a fault", cuMemFree(block));
  observe("managed allocation after a fault", try_allocate(Memory::managed, 4 * kKiB, block));
}
