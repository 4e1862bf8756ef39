// The driver's functions, as cupool calls them: driver::cuMemFree_v2(pointer).
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string_view>

#include "shim/interpose/cuda_api.h"
#include "shim/interpose/hook_list.h"

namespace cupool {

#define CUPOOL_ENUMERATOR(symbol, type, arity, handler) symbol,
// NOLINTNEXTLINE(readability-identifier-naming)
enum class Symbol : std::uint16_t { CUPOOL_HOOKS(CUPOOL_ENUMERATOR) CUPOOL_UNHOOKED(CUPOOL_ENUMERATOR) none };
#undef CUPOOL_ENUMERATOR

struct Binding {
  std::atomic<void*> driver = nullptr;
  std::atomic<void*> next = nullptr;  // Another interposer's wrapper, or else the driver's function.
};

namespace detail {
inline constinit std::array<Binding, static_cast<std::size_t>(Symbol::none)> bindings;
inline constinit std::atomic<bool> bound = false;
// Another interposer may call back into the hook of the symbol that is being forwarded to it.
inline constinit thread_local Symbol forwarding = Symbol::none;
bool bind();
}  // namespace detail

// Finds the driver if the program has loaded it. Never loads it.
inline bool driver_bound() { return detail::bound.load(std::memory_order_acquire) || detail::bind(); }
inline Binding& binding_of(Symbol symbol) { return detail::bindings[static_cast<std::size_t>(symbol)]; }

std::optional<Symbol> hooked_symbol(std::string_view name);
// The hooked version of `base_name` that the driver has at `address`.
std::optional<Symbol> hooked_symbol_at(std::string_view base_name, const void* address);
// What the caller would have reached while no driver is loaded, such as a stub that loads it on demand.
void* stand_in_for_driver(Symbol symbol, const void* caller);
void* hook_of(Symbol symbol);
// Gives the hook to hand out in place of `answer`, and forwards to `answer` from now on.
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
    const CUresult result = call(binding_of(symbol).next, args...);
    detail::forwarding = outer;
    return result;
  }
  CUresult past_other_interposers(Args... args) const { return call(binding_of(symbol).driver, args...); }
  [[nodiscard]] bool exists() const {
    return binding_of(symbol).next.load(std::memory_order_relaxed) != nullptr;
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

namespace driver {
#define CUPOOL_FUNCTION(symbol, type, arity, handler)                                                     \
  inline constexpr DriverFunction<type> symbol{Symbol::symbol, std::string_view(#symbol).ends_with("_pts" \
                                                                                                   "z")};
CUPOOL_HOOKS(CUPOOL_FUNCTION)
CUPOOL_UNHOOKED(CUPOOL_FUNCTION)
#undef CUPOOL_FUNCTION
}  // namespace driver

// The exported functions. The label gives each its symbol without a clash with cuda.h.
namespace exported {
#define CUPOOL_DECLARATION(symbol, type, arity, handler) \
  [[gnu::visibility("default")]] std::remove_pointer_t<type> symbol asm(#symbol);
CUPOOL_HOOKS(CUPOOL_DECLARATION)
#undef CUPOOL_DECLARATION
}  // namespace exported

}  // namespace cupool
