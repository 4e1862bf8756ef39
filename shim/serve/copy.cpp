#include "shim/serve/copy.h"

#include "shim/base/log.h"
#include "shim/base/process.h"
#include "shim/serve/admission.h"

namespace cupool {

CUresult serve_copy(const CopyCall& call) {
  Bytes bytes = 0;
  for (const PageableCall& each : call.pageable) bytes += each.extent.bytes();
  return counted(Way::pageable_copies, bytes, [&] {
    try {
      const bool stages =
          bytes >= kSmallestStagedCopy && settings().pool == PoolMode::on && settings().copy_threads != 0U;
      if (Context* context = stages ? context_to_serve() : nullptr)
        return copy_the_faster_way(*context, call, bytes);
    } catch (const std::bad_alloc&) {
      log(LogLevel::debug, "no host memory to stage a copy");
    }
    return call.by_driver();
  });
}

}  // namespace cupool
