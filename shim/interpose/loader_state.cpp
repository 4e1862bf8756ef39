// A program that names _r_debug gets a copy of it. The glibc version decides whether the loader updates the
// original or the copy, and the other one says for good that a library is being added.
#include "shim/interpose/loader_state.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "shim/base/pages.h"
#include "shim/interpose/loaded_library.h"
#include "shim/interpose/loader.h"

namespace cupool {
namespace {

r_debug& original_record() {
  r_debug* record = LoadedLibrary(main_program()).record_for_debuggers();
  return record != nullptr ? *record : _r_debug;
}

bool loader_says(int state) { return _r_debug.r_state == state || original_record().r_state == state; }

}  // namespace

bool loader_is_idle() { return loader_says(r_debug::RT_CONSISTENT); }

bool is_still_mapped(const link_map& library) {
  // With MS_ASYNC, msync only checks that the page exists.
  return !loader_says(r_debug::RT_DELETE) ||
         syscall(SYS_msync, host_page_of(as_address(library.l_ld)), host_page_size(), MS_ASYNC) == 0;
}

LoaderShownIdle::LoaderShownIdle() : original_(original_record().r_state), copy_(_r_debug.r_state) {
  original_record().r_state = r_debug::RT_CONSISTENT;
  _r_debug.r_state = r_debug::RT_CONSISTENT;
}

LoaderShownIdle::~LoaderShownIdle() {
  original_record().r_state = original_;
  _r_debug.r_state = copy_;
}

}  // namespace cupool
