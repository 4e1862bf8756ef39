// The end of a context, which takes all of its memory with it.
#pragma once

#include <functional>

#include "shim/sync/context.h"

namespace cupool {

// Makes a call while the contexts that it `may_end` are closed to use, and forgets those that `died`.
CUresult closing(const std::function<bool(const Context&)>& may_end, const std::function<CUresult()>& call,
                 const std::function<bool(const Context&, CUresult)>& died);

}  // namespace cupool
