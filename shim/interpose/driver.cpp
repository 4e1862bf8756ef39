#include "shim/interpose/driver.h"

#include <dlfcn.h>

#include "shim/base/process.h"
#include "shim/interpose/loader.h"

namespace cupool {
namespace {

#define CUPOOL_NAME(symbol, type, arity, handler) std::string_view(#symbol),
constexpr std::array kHookedNames{CUPOOL_HOOKS(CUPOOL_NAME)};
constexpr std::array kNames{CUPOOL_HOOKS(CUPOOL_NAME) CUPOOL_UNHOOKED(CUPOOL_NAME)};
#undef CUPOOL_NAME

}  // namespace

// Takes no lock, since the loader's own may be held by a thread that is about to call a hook. Threads that
// race here store the same values.
bool detail::bind() {
  // The reference is kept, so the addresses stay good if the program closes the driver.
  void* library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  for (std::size_t at = 0; library != nullptr && at < kNames.size(); ++at) {
    void* own = libc_dlsym()(library, kNames.at(at).data());
    void* next = symbol_after_cupool(kNames.at(at).data());
    void* unset = nullptr;
    bindings.at(at).driver = own;
    bindings.at(at).next.compare_exchange_strong(
        unset, own != nullptr && next != own && is_function(next) ? next : own);
  }
  if (library != nullptr && another_copy_comes_first()) go_passive();
  dlerror();
  if (library != nullptr) bound.store(true, std::memory_order_release);
  return library != nullptr;
}

void* stand_in_for_driver(Symbol symbol, const void* caller) {
  const char* name = kNames.at(static_cast<std::size_t>(symbol)).data();
  void* found = symbol_after_cupool(name);
  if (found == nullptr) found = symbol_in_scope_of(caller, name);
  dlerror();
  return found != hook_of(symbol) && is_function(found) ? found : nullptr;
}

std::optional<Symbol> hooked_symbol(std::string_view name) {
  for (std::size_t at = 0; at < kHookedNames.size(); ++at) {
    if (kHookedNames[at] == name) return static_cast<Symbol>(at);
  }
  return std::nullopt;
}

std::optional<Symbol> hooked_symbol_at(std::string_view base_name, const void* address) {
  for (std::size_t at = 0; address != nullptr && at < kHookedNames.size(); ++at) {
    if (detail::bindings[at].driver == address && kHookedNames[at].starts_with(base_name))
      return static_cast<Symbol>(at);
  }
  return std::nullopt;
}

void* hook_of(Symbol symbol) {
  switch (symbol) {
#define CUPOOL_CASE(symbol, type, arity, handler) \
  case Symbol::symbol:                            \
    return reinterpret_cast<void*>(&exported::symbol);
    CUPOOL_HOOKS(CUPOOL_CASE)
#undef CUPOOL_CASE
    default:
      return nullptr;
  }
}

void* interpose(Symbol symbol, void* answer) {
  Binding& binding = binding_of(symbol);
  if (answer != binding.driver && answer != hook_of(symbol)) binding.next = answer;
  return hook_of(symbol);
}

}  // namespace cupool
