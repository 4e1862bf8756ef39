// What communication libraries do with a program's blocks.
#include <unistd.h>

#include "tests/awkward/loads.h"
#include "tests/awkward/trial.h"

namespace {

CUresult export_over_ipc(CUdeviceptr block) {
  CUipcMemHandle handle{};
  return cuIpcGetMemHandle(&handle, block);
}

void allocate_export_and_free(std::size_t bytes) {
  const CUdeviceptr block = allocate(bytes);
  OK(export_over_ipc(block));
  OK(release(block));
}

// UCX, libfabric and NCCL widen the range to host pages, so it reaches into freed neighbours.
void export_widened_dma_bufs() {
  constexpr std::size_t kBlocks = 200;
  const auto size_of = [](std::size_t number) { return 8000 + 1000 * number; };
  const auto host_page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  Trial trial;
  Blocks blocks;
  for (std::size_t at = 0; at < kBlocks; ++at) blocks.push_back(allocate(size_of(at)));
  for (std::size_t at = 0; at < kBlocks; at += 2) OK(release(blocks[at]));
  int refused = 0;
  for (std::size_t at = 1; at < kBlocks; at += 2) {
    const CUdeviceptr first = blocks[at] / host_page * host_page;
    const CUdeviceptr end = (blocks[at] + size_of(at) + host_page - 1) / host_page * host_page;
    int descriptor = -1;
    const CUresult result = cuMemGetHandleForAddressRange(&descriptor, first, end - first,
                                                          CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    if (result == CUDA_SUCCESS) close(descriptor);
    if (result != CUDA_SUCCESS) ++refused;
  }
  trial.observe("refused", refused);
  trial.report();
}

// An exported block cannot be used again, and a kept block beside it would strand it.
void export_between_kept_blocks() {
  Trial trial;
  for (int step = 0; step < 100; ++step) {
    allocate(2 * kMiB);
    for (int message = 0; message < 4; ++message) allocate_export_and_free(6 * kMiB);
    trial.sample_memory();
  }
  trial.report();
}

void export_small_blocks() {
  Trial trial;
  allocate(512);  // Keeps the driver's page mapped, which is its best case.
  trial.repeat(16, [] { allocate_export_and_free(4 * kKiB); });
  trial.sample_memory();
  trial.report();
}

void export_preallocated_block() {
  Trial trial;
  trial.observe("export", export_over_ipc(allocate(4 * kMiB)));
  trial.report();
}

// The flag tells that a network card may touch the context's memory, so even a deferred free must wait.
void free_under_sync_memops() {
  Trial trial;
  allocate_and_free(kLoop, 1, 4 * kMiB);
  trial.observe("set flags", look_up<decltype(cuCtxSetFlags)>("cuCtxSetFlags")(CU_CTX_SYNC_MEMOPS));
  const CUdeviceptr block = allocate(4 * kMiB);
  trial.kernels().delay(trial.stream(), std::chrono::milliseconds(50));
  OK(release(block));
  trial.observe("stream after the free", cuStreamQuery(trial.stream()));
  trial.report();
}

// Libraries ask what kind of memory each message is in.
void query_end_of_huge_block() {
  Trial trial;
  const std::size_t bytes = trial.share(0.45);
  const CUdeviceptr last_byte = allocate(bytes) + bytes - 1;
  CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
  unsigned type = 0;
  void* answer = &type;
  trial.repeat(256, [&] { OK(cuPointerGetAttributes(1, &attribute, &answer, last_byte)); });
  trial.observe("memory type", type);
  trial.report();
}

void unregister_freed_pinned_block() {
  Trial trial;
  allocate_and_free(kLoop, 1, 2 * kMiB, Memory::pinned);
  const CUdeviceptr block = allocate(2 * kMiB, Memory::pinned);
  OK(release(block, Memory::pinned));
  trial.observe("unregister", cuMemHostUnregister(pointer_to(block)));
  trial.report();
}

}  // namespace

Loads sharing_loads() {
  return {
      {.name = "dma-buf", .run = export_widened_dma_bufs, .needs_gpu = true},
      // The simulated driver would copy every exported byte.
      {.name = "export-between-kept", .run = export_between_kept_blocks, .needs_gpu = true},
      {"export-small", export_small_blocks},
      {"export-preallocated", export_preallocated_block, {"CUPOOL_CARVE=off", "CUPOOL_PREALLOCATE=8x16M"}},
      {.name = "sync-memops",
       .run = free_under_sync_memops,
       .settings = {"CUPOOL_FREE=defer"},
       .needs_gpu = true},
      {"pointer-query", query_end_of_huge_block},
      {"unregister-freed", unregister_freed_pinned_block}};
}
