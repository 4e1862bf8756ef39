#include "shim/interpose/driver.h"

#include <dlfcn.h>

#include "shim/base/no_cancellation.h"
#include "shim/base/process.h"
#include "shim/interpose/deep_binding.h"
#include "shim/interpose/library_walks.h"
#include "shim/interpose/loaded_library.h"
#include "shim/interpose/loader.h"

// In stand_ins.S.
#define CUPOOL_DECLARATION(symbol, type, arity, handler) \
  extern "C" [[gnu::visibility("hidden")]] void cupool_stand_in_##symbol();
CUPOOL_HOOKS(CUPOOL_DECLARATION)
#undef CUPOOL_DECLARATION

namespace cupool {
namespace {

#define CUPOOL_NAME(symbol, type, arity, handler) std::string_view(#symbol),
constexpr auto kNames = std::to_array({CUPOOL_HOOKS(CUPOOL_NAME) CUPOOL_UNHOOKED(CUPOOL_NAME)});
#undef CUPOOL_NAME

#define CUPOOL_STAND_IN(symbol, type, arity, handler) &cupool_stand_in_##symbol,
constexpr std::array<void (*)(), kHookCount> kStandIns{CUPOOL_HOOKS(CUPOOL_STAND_IN)};
#undef CUPOOL_STAND_IN

// Never closed, so the addresses stay good if the program closes the driver.
constinit std::atomic<void*> driver_library = nullptr;

// The driver's own symbols lead there after a deep binding.
bool is_stand_in(Symbol symbol, const void* address) {
  return static_cast<std::size_t>(symbol) < kHookCount && address == stand_in_of(symbol);
}

// A driver that came after the start cannot be opened during an unfinished dlopen or dlclose. The caller may
// then be given the driver's own function.
void* open_driver() {
  static constexpr const char* kDriver = "libcuda.so.1";
  if (void* library = open_if_loaded(kDriver)) return library;
  under_loaders_lock([] {
    const auto is_driver = [](const link_map& library) { return goes_by(library, kDriver); };
    if (!loader_is_idle() && find_library(is_driver) != nullptr) cover_unhooked_look_up();
  });
  return nullptr;
}

void bind_symbol(Symbol symbol) {
  Binding& binding = binding_of(symbol);
  void* own = libc_dlsym()(driver_library, name_of(symbol));
  // A thread that was faster has bound it, and has redirected the driver's symbols since.
  if (is_stand_in(symbol, own)) return;
  binding.driver = own;
  void* wrapper = wrapper_of(symbol);
  const bool lower = own != nullptr && wrapper != nullptr && is_in_lower_layer(wrapper);
  void* unset = nullptr;
  binding.callee.compare_exchange_strong(unset, lower ? wrapper : own);
  binding.wrapped = wrapper != nullptr && !lower;
}

}  // namespace

// Takes no lock, since the loader's own may be held by a thread that is about to call a hook. Threads that
// race here store the same values.
bool detail::bind() {
  const NoCancellation uncancelled;
  void* library = open_driver();
  if (library != nullptr) {
    driver_library = library;
    for (std::size_t at = 0; at < kNames.size(); ++at) bind_symbol(static_cast<Symbol>(at));
    if (another_copy_comes_first()) go_passive();
    // Reads the settings here, where a warning about them cannot cancel the thread.
    if (active() && !bound) cover_earlier_deep_bindings();
    bound.store(true, std::memory_order_release);
  }
  dlerror();
  return library != nullptr;
}

void* wrapper_of(Symbol symbol) {
  void* following = symbol_after_cupool(name_of(symbol));

  return following != binding_of(symbol).driver && !is_stand_in(symbol, following) && is_function(following)
             ? following
             : nullptr;
}

bool driver_has(const char* name) { return driver_bound() && libc_dlsym()(driver_library, name) != nullptr; }

const char* name_of(Symbol symbol) { return kNames.at(static_cast<std::size_t>(symbol)).data(); }

std::optional<Symbol> hooked_symbol(std::string_view name) {
  for (std::size_t at = 0; at < kHookCount; ++at) {
    if (kNames[at] == name) return static_cast<Symbol>(at);
  }
  return std::nullopt;
}

std::optional<Symbol> hooked_symbol_at(std::string_view base_name, const void* address) {
  for (std::size_t at = 0; address != nullptr && at < kHookCount; ++at) {
    if (detail::bindings[at].driver == address && kNames[at].starts_with(base_name))
      return static_cast<Symbol>(at);
  }
  return std::nullopt;
}

void* stand_in_of(Symbol symbol) {
  return reinterpret_cast<void*>(kStandIns.at(static_cast<std::size_t>(symbol)));
}

void* interpose(Symbol symbol, void* answer) {
  Binding& binding = binding_of(symbol);
  if (answer != binding.driver && answer != stand_in_of(symbol)) binding.callee = answer;
  return stand_in_of(symbol);
}

}  // namespace cupool
