// cuGetProcAddress: the driver answers first, and an answer is swapped only if its address is that of a
// hooked symbol. That keeps versions and per-thread-stream variants apart without knowing their rules.
#include "shim/base/log.h"
#include "shim/base/no_cancellation.h"
#include "shim/hooks/define_hook.h"
#include "shim/interpose/unseen_captures.h"
#include "shim/serve/admission.h"

namespace cupool {
namespace {

// Pooling is safe only while cupool sees every free, export and end of a context.
void note_unhooked(std::string_view name, int version) {
  const NoCancellation uncancelled;
  constexpr int kFirst64BitFree = 3020;
  constexpr std::array<std::string_view, 10> kVital{"cuMemFree",
                                                    "cuMemFreeHost",
                                                    "cuMemFreeAsync",
                                                    "cuCtxDestroy",
                                                    "cuCtxDetach",
                                                    "cuDevicePrimaryCtxReset",
                                                    "cuDevicePrimaryCtxRelease",
                                                    "cuGreenCtxDestroy",
                                                    "cuIpcGetMemHandle",
                                                    "cuPointerGetAttribute"};
  if (std::ranges::find(kVital, name) == kVital.end() || (name == "cuMemFree" && version < kFirst64BitFree))
    return;
  if (stop_serving())
    log(LogLevel::warn, "a profiler or a newer driver has replaced " + std::string(name) + "; not pooling");
}

template <typename Function, typename... Rest>
CUresult resolve(Function next, const char* name, void** function, int version, Rest... rest) {
  const CUresult result = next(name, function, version, rest...);
  if (result != CUDA_SUCCESS || name == nullptr || function == nullptr || *function == nullptr) return result;
  if (void* stand_in = stand_in_for(name, *function)) {
    *function = stand_in;
  } else if (active()) {
    if (begins_capture(name)) note_unseen_captures(name);
    note_unhooked(name, version);
  }
  return result;
}

}  // namespace

CUPOOL_RESOLVER_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
