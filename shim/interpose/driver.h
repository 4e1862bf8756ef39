// The driver's functions, as cupool calls them: driver::cuMemFree_v2(pointer).
//
// cupool sits directly on the driver, beneath other libraries' wrappers. To everyone else, the stand-in of a
// hooked function is the driver's function. docs/interposition.md has the routes.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "shim/interpose/called_list.h"
#include "shim/interpose/cuda_api.h"
#include "shim/interpose/hook_list.h"

namespace cupool {

#define CUPOOL_ENUMERATOR(symbol, type, arity, handler) symbol,
// NOLINTNEXTLINE(readability-identifier-naming)
enum class Symbol : std::uint16_t { CUPOOL_HOOKS(CUPOOL_ENUMERATOR) CUPOOL_UNHOOKED(CUPOOL_ENUMERATOR) none };
#undef CUPOOL_ENUMERATOR

// The hooks come first in Symbol, and the spare ones are the last of those.
#define CUPOOL_ONE(symbol, type, arity, handler) +1
inline constexpr std::size_t kHookCount = 0 CUPOOL_HOOKS(CUPOOL_ONE);
inline constexpr std::size_t kNamedHookCount = kHookCount - (0 CUPOOL_SPARE_HOOKS(CUPOOL_ONE));
#undef CUPOOL_ONE

namespace detail {
// Written as the driver is loaded, before anything leads to a stand-in.
inline constinit std::array<void*, static_cast<std::size_t>(Symbol::none)> functions{};
}  // namespace detail

// The driver's own function, or null if it has none.
[[gnu::always_inline]] inline void*& function_of(Symbol symbol) {
  return detail::functions[static_cast<std::size_t>(symbol)];
}
const char* name_of(Symbol symbol);
void* stand_in_of(Symbol symbol);
// The stand-in for the version of `base_name` that the driver has at `address`, or null if that is not
// hooked.
void* stand_in_for(const char* base_name, const void* address);

constexpr bool is_spare_hook(Symbol symbol) {
  return static_cast<std::size_t>(symbol) >= kNamedHookCount && static_cast<std::size_t>(symbol) < kHookCount;
}
void name_spare_hook(Symbol symbol, const char* name);

template <typename Pointer>
struct DriverFunction;

template <typename... Args>
struct DriverFunction<CUresult (*)(Args...)> {
  Symbol symbol;
  bool per_thread_stream;

  [[gnu::always_inline]] CUresult operator()(Args... args) const {
    const auto function = reinterpret_cast<CUresult (*)(Args...)>(function_of(symbol));
    return function != nullptr ? function(args...) : CUDA_ERROR_NOT_SUPPORTED;
  }
  [[nodiscard]] bool exists() const { return function_of(symbol) != nullptr; }
  // Names the default stream in a way that means the same to every version of a function.
  [[nodiscard]] CUstream explicit_stream(CUstream stream) const {
    if (stream != nullptr) return stream;
    return per_thread_stream ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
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
