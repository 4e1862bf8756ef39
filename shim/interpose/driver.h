// The driver's functions, as cupool calls them: driver::cuMemFree_v2(pointer).
//
// cupool sits directly on the driver, beneath other libraries' wrappers. To everyone else, the stand-in of a
// hooked function is the driver's function. docs/interposition.md has the routes.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "shim/interpose/called_list.h"
#include "shim/interpose/cuda_api.h"
#include "shim/interpose/hook_list.h"

namespace cupool {

#define CUPOOL_ENUMERATOR(symbol, type, arity, handler) symbol,
// NOLINTNEXTLINE(readability-identifier-naming)
enum class Symbol : std::uint16_t { CUPOOL_HOOKS(CUPOOL_ENUMERATOR) CUPOOL_UNHOOKED(CUPOOL_ENUMERATOR) none };
#undef CUPOOL_ENUMERATOR

// The hooks come first in Symbol.
#define CUPOOL_ONE(symbol, type, arity, handler) +1
inline constexpr std::size_t kHookCount = 0 CUPOOL_HOOKS(CUPOOL_ONE);
#undef CUPOOL_ONE

struct Binding {
  std::atomic<void*> driver = nullptr;
  // What cupool calls: the driver's function, unless a lower layer (see loader.h) has replaced it.
  std::atomic<void*> callee = nullptr;
  std::atomic<bool> wrapped = false;  // A library above cupool had a wrapper when the driver was bound.
};

namespace detail {
inline constinit std::array<Binding, static_cast<std::size_t>(Symbol::none)> bindings;
inline constinit std::atomic<bool> bound = false;
// The function that this thread is in the middle of calling.
inline constinit thread_local Symbol forwarding = Symbol::none;
bool bind();
}  // namespace detail

// Finds the driver if the program has loaded it. Never loads it.
inline bool driver_bound() { return detail::bound.load(std::memory_order_acquire) || detail::bind(); }
inline Binding& binding_of(Symbol symbol) { return detail::bindings[static_cast<std::size_t>(symbol)]; }
// The hooked function whose call this thread has handed to a lower layer, which may call back into cupool.
inline Symbol symbol_in_lower_layer() {
  const Symbol symbol = detail::forwarding;
  return symbol != Symbol::none && binding_of(symbol).callee != binding_of(symbol).driver ? symbol
                                                                                          : Symbol::none;
}
// What the loader would bind the name to without cupool, or null if that is the driver's function.
void* wrapper_of(Symbol symbol);
bool driver_has(const char* name);

const char* name_of(Symbol symbol);
std::optional<Symbol> hooked_symbol(std::string_view name);
// The hooked version of `base_name` that the driver has at `address`.
std::optional<Symbol> hooked_symbol_at(std::string_view base_name, const void* address);
void* stand_in_of(Symbol symbol);
// Gives the stand-in to hand out in place of `answer`, which is the driver's function or a lower layer's, and
// calls `answer` from now on.
void* interpose(Symbol symbol, void* answer);

template <typename Pointer>
struct DriverFunction;

template <typename... Args>
struct DriverFunction<CUresult (*)(Args...)> {
  Symbol symbol;
  bool per_thread_stream;

  [[gnu::always_inline]] CUresult operator()(Args... args) const {
    const Symbol outer = detail::forwarding;
    detail::forwarding = symbol;
    const CUresult result = call(binding_of(symbol).callee, args...);
    detail::forwarding = outer;
    return result;
  }
  CUresult past_lower_layer(Args... args) const { return call(binding_of(symbol).driver, args...); }
  [[nodiscard]] bool exists() const {
    return binding_of(symbol).callee.load(std::memory_order_relaxed) != nullptr;
  }
  // Names the default stream in a way that means the same to every version of a function.
  [[nodiscard]] CUstream explicit_stream(CUstream stream) const {
    if (stream != nullptr) return stream;
    return per_thread_stream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  }

 private:
  static CUresult call(const std::atomic<void*>& address, Args... args) {
    const auto function = reinterpret_cast<CUresult (*)(Args...)>(address.load(std::memory_order_relaxed));
    return function != nullptr ? function(args...) : CUDA_ERROR_NOT_SUPPORTED;
  }
};

constexpr bool uses_per_thread_stream(std::string_view name) {
  return name.ends_with("_ptsz") || name.ends_with("_ptds");
}

namespace driver {
#define CUPOOL_FUNCTION(symbol, type, arity, handler) \
  inline constexpr DriverFunction<type> symbol{Symbol::symbol, uses_per_thread_stream(#symbol)};
CUPOOL_HOOKS(CUPOOL_FUNCTION)
CUPOOL_UNHOOKED(CUPOOL_FUNCTION)
#undef CUPOOL_FUNCTION
}  // namespace driver

}  // namespace cupool
