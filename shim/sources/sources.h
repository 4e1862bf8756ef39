// The source for each kind of memory.
#pragma once

#include <memory>

#include "pool/cache/budget.h"
#include "pool/formats/identity.h"
#include "shim/sources/driver_source.h"
#include "shim/sync/private_stream.h"

namespace cupool {

std::unique_ptr<DriverSource> make_source(Context& context, const PoolIdentity& identity, Budget& budget,
                                          PrivateStream& release_stream, void* owner);

}  // namespace cupool
