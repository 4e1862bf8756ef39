#include "shim/sources/sources.h"

#include "shim/sources/device_source.h"
#include "shim/sources/managed_source.h"
#include "shim/sources/pinned_source.h"

namespace cupool {

std::unique_ptr<DriverSource> make_source(Context& context, const PoolIdentity& identity, Budget& budget,
                                          PrivateStream& release_stream, void* owner) {
  switch (identity.kind) {
    case MemoryKind::device:
      return std::make_unique<DeviceSource>(context, owner, release_stream);
    case MemoryKind::pinned:
      return std::make_unique<PinnedSource>(context, owner, identity, budget);
    case MemoryKind::managed:
      return std::make_unique<ManagedSource>(context, owner, identity.host_flags, budget);
  }
  return nullptr;
}

}  // namespace cupool
