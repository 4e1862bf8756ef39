#include "shim/interpose/library_start.h"

#include "shim/interpose/loaded_library.h"
#include "shim/interpose/loader.h"
#include "shim/interpose/variables.h"

namespace cupool {
namespace {

constexpr const char* kStartFunction = "__gmon_start__";

constinit std::size_t libraries_at_the_start = 0;
constinit void* next_start_function = nullptr;

// dladdr would wait for the loader's lock, and a constructor's thread may hold that until the process has
// started. No lock is needed: either the library is one of the first, or this thread is inside dlopen.
const link_map* library_started_by(const void* caller) {
  const link_map* library = &main_program();
  while (library != nullptr && !LoadedLibrary(*library).has_start_code_at(caller)) library = library->l_next;
  return library;
}

void do_nothing() {}

}  // namespace

// All at once, because a library's constructor may use the program's copy of a variable.
void note_start_of_process() {
  if (libraries_at_the_start != 0) return;
  const link_map* first = &main_program();
  for (const link_map* library = first; library != nullptr; library = library->l_next)
    ++libraries_at_the_start;
  for (const link_map* library = first; library != nullptr; library = library->l_next)
    rebind_variables_of(*library);
  for (const link_map* library = own_library().l_next; library != nullptr && next_start_function == nullptr;
       library = library->l_next)
    next_start_function = LoadedLibrary(*library).definition_of(kStartFunction);
}

bool was_loaded_at_the_start(const link_map& library) {
  std::size_t earlier = 0;
  for (const link_map* other = library.l_prev; other != nullptr; other = other->l_prev) ++earlier;
  return earlier < libraries_at_the_start;
}

}  // namespace cupool

// The export in loader_entries.S jumps to the function that this gives.
extern "C" [[gnu::used]] void* cupool_route_library_start(void* /*unused*/, void* /*unused*/,
                                                          void* /*unused*/, const void* caller) {
  using namespace cupool;
  note_start_of_process();
  void* next = next_start_function;
  if (const link_map* library = library_started_by(caller);
      library != nullptr && !was_loaded_at_the_start(*library)) {
    rebind_variables_of(*library);
    if (next == nullptr) next = LoadedLibrary(*library).definition_of(kStartFunction);
  }
  return next != nullptr ? next : reinterpret_cast<void*>(&do_nothing);
}
