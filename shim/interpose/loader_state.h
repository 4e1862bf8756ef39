// What the loader tells debuggers about a dlopen or dlclose that is under way. A malloc that the loader calls
// sees such a call, and a child that was forked during one sees it for good. Use all of this under the
// loader's lock.
#pragma once

#include <link.h>

namespace cupool {

bool loader_is_idle();
// dlclose unmaps a library before it takes it off the list.
bool is_still_mapped(const link_map& library);

// Hides the unfinished call for its own lifetime, since glibc would abort a dlopen beside it.
class LoaderShownIdle {
 public:
  LoaderShownIdle();
  ~LoaderShownIdle();
  LoaderShownIdle(const LoaderShownIdle&) = delete;
  LoaderShownIdle& operator=(const LoaderShownIdle&) = delete;

 private:
  decltype(r_debug::r_state) original_;
  decltype(r_debug::r_state) copy_;
};

}  // namespace cupool
