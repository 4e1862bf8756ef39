// cuGetProcAddress, for the functions that the interposition tests ask for.
#include "tests/sim/model.h"

#undef cuGetProcAddress
#undef cuDevicePrimaryCtxReset

// NOLINTBEGIN(readability-identifier-naming): the driver's names.
SIM_EXPORT CUresult cuGetProcAddress(const char* name, void** out, int version, cuuint64_t flags) {
  return cuGetProcAddress_v2(name, out, version, flags, nullptr);
}

SIM_EXPORT CUresult cuDevicePrimaryCtxReset(CUdevice device) { return cuDevicePrimaryCtxReset_v2(device); }

SIM_EXPORT CUresult cuMemFreeAsync_ptsz(CUdeviceptr address, CUstream stream) {
  return cuMemFreeAsync(address, stream != nullptr ? stream : CU_STREAM_PER_THREAD);
}

// Forms that a driver newer than cupool might have.
SIM_EXPORT CUresult cuMemAlloc_v9(std::size_t size, CUdeviceptr* out) { return cuMemAlloc(out, size); }
SIM_EXPORT CUresult cuMemFree_v9(int /*flags*/, CUdeviceptr address) { return cuMemFree(address); }
SIM_EXPORT CUresult cuStreamBeginCaptureToFuture(CUstream stream) {
  return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}
// NOLINTEND(readability-identifier-naming)

// Only newer headers declare these, so labels name them.
SIM_EXPORT CUresult begin_recapture(CUstream, CUstreamCaptureMode) asm("cuStreamBeginRecaptureToGraph");
SIM_EXPORT CUresult begin_cig_capture(CUstream) asm("cuStreamBeginCaptureToCig");
SIM_EXPORT CUresult end_cig_capture(CUstream) asm("cuStreamEndCaptureToCig");

CUresult begin_recapture(CUstream stream, CUstreamCaptureMode mode) {
  return cuStreamBeginCapture(stream, mode);
}
CUresult begin_cig_capture(CUstream stream) {
  return cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED);
}
CUresult end_cig_capture(CUstream stream) {
  CUgraph unused = nullptr;
  return cuStreamEndCapture(stream, &unused);
}

namespace {

// Only cuGetProcAddress gives this one.
CUresult begin_capture_in_secret(CUstream stream) { return cuStreamBeginCaptureToFuture(stream); }

struct Entry {
  template <typename Function>
  Entry(std::string_view its_name, int since, Function* function, bool is_per_thread = false)
      : name(its_name),
        version(since),
        address(reinterpret_cast<void*>(function)),
        per_thread(is_per_thread) {}
  std::string_view name;
  int version;
  void* address;
  bool per_thread;
};

}  // namespace

CUresult cuGetProcAddress_v2(const char* name, void** out, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  // The last entry that fits is the answer.
  const std::vector<Entry> entries{{"cuGetProcAddress", 11030, &cuGetProcAddress},
                                   {"cuGetProcAddress", 12000, &cuGetProcAddress_v2},
                                   {"cuCtxGetCurrent", 4000, &cuCtxGetCurrent},
                                   {"cuDevicePrimaryCtxReset", 7000, &cuDevicePrimaryCtxReset},
                                   {"cuDevicePrimaryCtxReset", 11000, &cuDevicePrimaryCtxReset_v2},
                                   {"cuMemAlloc", 3020, &cuMemAlloc},
                                   {"cuMemAlloc", 99000, &cuMemAlloc_v9},
                                   {"cuMemAllocPitch", 3020, &cuMemAllocPitch},
                                   {"cuMemFree", 3020, &cuMemFree},
                                   {"cuMemFree", 99000, &cuMemFree_v9},
                                   {"cuMemFreeAsync", 11020, &cuMemFreeAsync},
                                   {"cuMemFreeAsync", 11020, &cuMemFreeAsync_ptsz, true},
                                   {"cuStreamBeginCaptureInSecret", 99000, &begin_capture_in_secret},
                                   {"cuStreamBeginCaptureToCig", 13010, &begin_cig_capture},
                                   {"cuStreamBeginCaptureToFuture", 99000, &cuStreamBeginCaptureToFuture},
                                   {"cuStreamBeginRecaptureToGraph", 13030, &begin_recapture},
                                   {"cuStreamEndCaptureToCig", 13010, &end_cig_capture}};
  if (name == nullptr || out == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *out = nullptr;
  for (const Entry& entry : entries) {
    const bool stream_fits = !entry.per_thread || flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    if (entry.name == name && entry.version <= version && stream_fits) *out = entry.address;
  }
  if (status != nullptr)
    *status = *out != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}
