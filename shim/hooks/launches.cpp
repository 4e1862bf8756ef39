// Launches, which may be the first to use a managed block.
#include "shim/hooks/define_hook.h"
#include "shim/hooks/submit.h"
#include "shim/managed/prefetch.h"

namespace cupool {
namespace {

// It wraps around only for a launch that the driver refuses.
template <typename... Dimensions>
std::uint64_t product_of(Dimensions... dimensions) {
  return (std::uint64_t{1} * ... * dimensions);
}

Launch launch_of(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                 unsigned block_y, unsigned block_z, unsigned /*shared_bytes*/, CUstream /*stream*/,
                 void** parameters, void** extra = nullptr) {
  return {function, product_of(grid_x, grid_y, grid_z, block_x, block_y, block_z), parameters, extra};
}

Launch launch_of(const CUlaunchConfig* shape, CUfunction function, void** parameters, void** extra) {
  if (shape == nullptr) return {};
  return launch_of(function, shape->gridDimX, shape->gridDimY, shape->gridDimZ, shape->blockDimX,
                   shape->blockDimY, shape->blockDimZ, 0, nullptr, parameters, extra);
}

Launch launch_of(CUgraphExec /*graph*/, CUstream /*stream*/) { return {}; }

template <typename Function, typename... Args>
[[gnu::noinline]] CUresult launch_with_prefetches(Function next, Args... args) {
  LaunchPrefetches prefetches(launch_of(args...));
  const CUresult result = submit(next, args...);
  if (result == CUDA_SUCCESS) prefetches.follow_the_kernel();
  return result;
}

template <typename Function, typename... Args>
CUresult launch(Function next, Args... args) {
  return any_managed_block_awaits_a_launch() ? launch_with_prefetches(next, args...) : submit(next, args...);
}

}  // namespace

CUPOOL_LAUNCH_HOOKS(CUPOOL_DEFINE_HOOK)

}  // namespace cupool
