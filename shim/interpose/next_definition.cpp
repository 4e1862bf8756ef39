#include "shim/interpose/next_definition.h"

#include "shim/interpose/library_walks.h"
#include "shim/interpose/loaded_library.h"
#include "shim/interpose/loader.h"

namespace cupool {
namespace {

// The first definition of `name`, in load order, that accepts(library, the definition or null).
template <typename Accepts>
void* first_definition(const char* name, Accepts accepts) {
  void* found = nullptr;
  find_library([&](const link_map& library) {
    void* definition = LoadedLibrary(library).definition_of(name);
    if (accepts(library, definition)) found = definition;
    return found != nullptr;
  });
  return found;
}

void* definition_in_dependencies(const LoadedLibrary& library, const char* name) {
  void* found = nullptr;
  for (std::size_t index = 0; found == nullptr && library.dependency(index) != nullptr; ++index) {
    found = first_definition(
        name, [&](const link_map& loaded, void*) { return goes_by(loaded, library.dependency(index)); });
  }
  return found;
}

}  // namespace

void* next_definition(const void* caller, const char* name, void* drivers) {
  const link_map* asker = library_at(caller);
  if (asker == nullptr) return nullptr;
  bool past_asker = false;
  bool driver_is_older = false;
  void* following = first_definition(name, [&](const link_map& library, void* definition) {
    if (past_asker) return true;
    past_asker = &library == asker;
    driver_is_older = driver_is_older || (definition != nullptr && definition == drivers);
    return false;
  });
  if (!driver_is_older) return following;
  // The caller was opened later, and its search runs through what it depends on.
  void* needed = definition_in_dependencies(LoadedLibrary(*asker), name);
  return needed != nullptr ? needed : drivers;
}

}  // namespace cupool
