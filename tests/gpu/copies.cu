// copies mappings|pool|legacy: large uploads that the simulated driver cannot make. Each can stage just one.
#include <vector>

#include "tests/conformance/observe.h"
#include "tests/gpu/runtime_support.cuh"

namespace {

// Staging begins with a copy of this size.
constexpr std::size_t kBytes = std::size_t{64} << 20;

void upload_to_mappings(const std::vector<char>& ones) {
  CUmemAllocationProp kind{};
  kind.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  kind.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  CUdeviceptr base = 0;
  OK(cuMemAddressReserve(&base, kBytes, 0, 0, 0));
  for (const CUdeviceptr half : {base, base + kBytes / 2}) {
    CUmemGenericAllocationHandle handle = 0;
    OK(cuMemCreate(&handle, kBytes / 2, &kind, 0));
    OK(cuMemMap(half, kBytes / 2, 0, handle, 0));
  }
  for (const CUmemAccess_flags rights : {CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CU_MEM_ACCESS_FLAGS_PROT_READ}) {
    CUmemAccessDesc access{kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemSetAccess(base, kBytes, &access, 1));
    OK(cuMemsetD8(base, 0, kBytes));
    OK(cuCtxSynchronize());
    access.flags = rights;
    OK(cuMemSetAccess(base + kBytes / 2, kBytes / 2, &access, 1));
    const CUresult result = cuMemcpyHtoD(base, ones.data(), kBytes);
    char first = 0;
    OK(cuMemcpyDtoH(&first, base, 1));
    observe("an upload to two mappings", static_cast<int>(rights), static_cast<int>(result), int{first});
  }
}

void upload_beside_a_pool(const std::vector<char>& ones) {
  cudaMemPoolProps kind{};
  kind.allocType = cudaMemAllocationTypePinned;
  kind.location.type = cudaMemLocationTypeDevice;
  cudaMemPool_t pool = nullptr;
  OK(cudaMemPoolCreate(&pool, &kind));
  void* kept = nullptr;
  void* freed = nullptr;
  OK(cudaMallocFromPoolAsync(&kept, kBytes, pool, cudaStreamLegacy));
  OK(cudaMallocFromPoolAsync(&freed, kBytes, pool, cudaStreamLegacy));
  OK(cudaFreeAsync(freed, cudaStreamLegacy));
  OK(cudaMemcpyAsync(kept, ones.data(), kBytes, cudaMemcpyHostToDevice, cudaStreamLegacy));
  std::uint64_t reserved = 0;
  OK(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved));
  observe("after an Async upload, the pool has", reserved);
  OK(cudaDeviceSynchronize());
}

// The program is built with a default stream for each thread.
void upload_behind_the_legacy_stream(const std::vector<char>& ones, char* block) {
  cudaEvent_t ended = nullptr;
  OK(cudaEventCreate(&ended));
  for (const std::size_t bytes : {std::size_t{2} << 20, kBytes}) {
    OK(cudaLaunchHostFunc(cudaStreamLegacy, [](void*) { sleep_ms(300); }, nullptr));
    OK(cudaEventRecord(ended, cudaStreamLegacy));
    OK(cudaMemcpy(block, ones.data(), bytes, cudaMemcpyHostToDevice));
    observe("a per-thread upload waits for the legacy stream", cudaEventQuery(ended) == cudaSuccess);
    OK(cudaDeviceSynchronize());
  }
}

}  // namespace

int main(int count, char** arguments) {
  skip_without_gpu();
  const std::string wanted = count > 1 ? arguments[1] : "";
  const std::vector<char> ones(kBytes, 1);
  char* block = device_array(kBytes);
  if (wanted == "mappings") upload_to_mappings(ones);
  if (wanted == "pool") upload_beside_a_pool(ones);
  if (wanted == "legacy") upload_behind_the_legacy_stream(ones, block);
}
