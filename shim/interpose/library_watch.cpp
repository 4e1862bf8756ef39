#include "shim/interpose/library_watch.h"

#include <cerrno>

#include "shim/interpose/libc.h"
#include "shim/interpose/library_list.h"
#include "shim/interpose/redirection.h"
#include "shim/interpose/writable_pages.h"

namespace cupool {
namespace {

constexpr const char* kStartFunction = "__gmon_start__";

constinit bool is_a_later_copy = false;
constinit bool is_watching = false;
constinit bool has_limiter = false;
// What the name would mean without cupool, if a library that was loaded at the start defines it.
constinit void* other_start_function = nullptr;

void do_nothing() {}

// Never gives null, so a library that still has null for the name is one that the loader has yet to relocate.
void* resolve_start_function() {
  hook_new_driver(kStartFunction);
  void* function = other_start_function;
  if (function != nullptr) return function;
  any_library([&](const LoadedLibrary& library) {
    void* definition = library.definition_of(kStartFunction);
    if (definition != nullptr && library.awaits(kStartFunction)) function = definition;
    return function != nullptr;
  });
  return function != nullptr ? function : reinterpret_cast<void*>(&do_nothing);
}

bool is_cupool(const LoadedLibrary& library) { return library.entry_of("cupool_version") != nullptr; }

bool is_a_limiter(const LoadedLibrary& library) {
  return library.entry_of("dlsym") != nullptr && library.entry_of("cuMemAlloc_v2") != nullptr &&
         !is_cupool(library);
}

// libc sets both before any constructor runs. A program can clear either later, but hardly both.
bool process_is_starting() {
  return environ == nullptr && (program_invocation_name == nullptr || *program_invocation_name == '\0');
}

// The file cannot declare the function as indirect, because the loader complains of one that it meets before
// it has relocated its library.
void make_indirect(const LoadedLibrary& library, Elf64_Sym& entry) {
  if (const WritablePages writable(library, &entry, sizeof(entry)); writable) {
    entry.st_value = reinterpret_cast<Elf64_Addr>(&resolve_start_function) - library.base();
    entry.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_GNU_IFUNC);
  }
}

// A definition that comes before cupool's, as in a program that is linked with -pg, would keep the loader
// from asking cupool.
void hide(const LoadedLibrary& library, Elf64_Sym& entry) {
  if (const WritablePages writable(library, &entry, sizeof(entry)); writable)
    entry.st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
}

void take_over_start_function(const LoadedLibrary& own) {
  void* plain_function = own.definition_of(kStartFunction);
  bool is_before_cupool = true;
  any_library([&](const LoadedLibrary& library) {
    Elf64_Sym* entry = library.entry_of(kStartFunction);
    if (library == own) {
      is_before_cupool = false;
      make_indirect(library, *entry);
    } else if (entry != nullptr && !is_cupool(library)) {
      if (other_start_function == nullptr) other_start_function = library.address_of(*entry);
      if (is_before_cupool) hide(library, *entry);
    }
    return false;
  });
  if (other_start_function != nullptr)
    replace_bound_addresses(
        [&](void* bound) { return bound == plain_function ? other_start_function : nullptr; });
}

// Some start files call the function through a slot that is bound at the first call. For a library of the
// start, the loader would then run the resolver without its lock. This binds those that have been relocated.
void bind_calls_of_start_function() {
  void* function =
      other_start_function != nullptr ? other_start_function : reinterpret_cast<void*>(&do_nothing);
  any_library_of_the_start([=](const LoadedLibrary& library) {
    if (void** slot = library.call_slot_of(kStartFunction); slot != nullptr && *slot != function)
      store_address(library, slot, function);
    return false;
  });
}

void start_watching() {
  const LoadedLibrary own = find_libraries();
  find_libc();
  any_library([&](const LoadedLibrary& library) {
    is_a_later_copy = library != own;
    return is_cupool(library);
  });
  if (is_a_later_copy) return;
  // A driver that is there already may be in use, and nothing would tell it from a new one.
  if (!process_is_starting()) return pass_over_driver();
  is_watching = true;
  has_limiter = any_library(&is_a_limiter);
  take_over_start_function(own);
  bind_calls_of_start_function();
  hook_driver_of_the_start();
}

}  // namespace

bool another_copy_comes_first() { return is_a_later_copy; }
bool limiter_is_loaded() { return has_limiter; }

}  // namespace cupool

extern "C" {

// NOLINTNEXTLINE(readability-identifier-naming,bugprone-reserved-identifier)
[[gnu::visibility("default")]] void __gmon_start__() {}

// The loader calls this as it relocates cupool, which is before any library's constructor.
[[gnu::used]] static decltype(&__gmon_start__) cupool_resolve_at_load() {
  cupool::start_watching();
  return &cupool::do_nothing;
}

[[gnu::ifunc("cupool_resolve_at_load")]] static void resolved_at_load();

[[gnu::constructor]] static void finish_start() {
  // The linker keeps the relocation only for a function that is called.
  resolved_at_load();
  // The libraries that were relocated after cupool also start after it.
  if (cupool::is_watching) cupool::bind_calls_of_start_function();
}
}
