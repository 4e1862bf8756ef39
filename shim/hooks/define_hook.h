// Turns a row of hook_list.h into the body of its stand-in, which calls handler(next, arguments...).
#pragma once

#include <exception>
#include <tuple>

#include "pool/base/held_locks.h"
#include "shim/base/postponed.h"
#include "shim/base/process.h"
#include "shim/interpose/driver.h"
#include "shim/serve/interrupted.h"

namespace cupool {

// The function that a handler stands in for.
template <auto& Function>
using Next = std::remove_cvref_t<decltype(Function)>;

template <typename Body>
[[gnu::always_inline]] inline CUresult without_exceptions(Body body) {
  try {
    return body();
  } catch (const std::exception&) {
    return CUDA_ERROR_OUT_OF_MEMORY;  // Only the host's allocator throws.
  }
}

constexpr bool is_resolver(Symbol symbol) {
  return symbol == Symbol::cuGetProcAddress || symbol == Symbol::cuGetProcAddress_v2;
}

template <Symbol kSymbol, typename Function, typename Handler, typename... Args>
[[gnu::always_inline]] inline CUresult enter_hook(Function next, Handler handler, Args... args) {
  // Even a passive cupool gives one address for a function by every route, since UCX patches that address.
  if (!active()) return is_resolver(kSymbol) ? handler(next, args...) : next(args...);
  const auto hook = [=]() __attribute__((always_inline)) { return handler(next, args...); };
  if (HeldLocks::any_on_this_thread()) [[unlikely]]
    return without_exceptions([&] { return take_detour<detour_for(kSymbol)>(next, hook, args...); });
  const CUresult result = without_exceptions(hook);
  make_postponed_calls();
  return result;
}

template <std::size_t kAt, typename... Args>
std::tuple_element_t<kAt, std::tuple<Args...>> argument_of(CUresult (*)(Args...));

}  // namespace cupool

// clang-format off
#define CUPOOL_EACH_0(F, T)
#define CUPOOL_EACH_1(F, T) F(T, 0)
#define CUPOOL_EACH_2(F, T) CUPOOL_EACH_1(F, T), F(T, 1)
#define CUPOOL_EACH_3(F, T) CUPOOL_EACH_2(F, T), F(T, 2)
#define CUPOOL_EACH_4(F, T) CUPOOL_EACH_3(F, T), F(T, 3)
#define CUPOOL_EACH_5(F, T) CUPOOL_EACH_4(F, T), F(T, 4)
#define CUPOOL_EACH_6(F, T) CUPOOL_EACH_5(F, T), F(T, 5)
#define CUPOOL_EACH_7(F, T) CUPOOL_EACH_6(F, T), F(T, 6)
#define CUPOOL_EACH_8(F, T) CUPOOL_EACH_7(F, T), F(T, 7)
#define CUPOOL_EACH_9(F, T) CUPOOL_EACH_8(F, T), F(T, 8)
#define CUPOOL_EACH_10(F, T) CUPOOL_EACH_9(F, T), F(T, 9)
#define CUPOOL_EACH_11(F, T) CUPOOL_EACH_10(F, T), F(T, 10)
#define CUPOOL_PARAMETER(T, at) decltype(argument_of<at>(static_cast<T>(nullptr))) argument##at
#define CUPOOL_ARGUMENT(T, at) argument##at
#define CUPOOL_AFTER_COMMA(...) __VA_OPT__(,) __VA_ARGS__

// Use inside namespace cupool. The only caller is in stand_ins.S.
#define CUPOOL_DEFINE_HOOK(symbol, type, arity, handler)                                                \
  extern "C" [[gnu::used]] CUresult cupool_hook_##symbol(CUPOOL_EACH_##arity(CUPOOL_PARAMETER, type)) { \
    return enter_hook<Symbol::symbol>(                                                                  \
        driver::symbol, [](auto... args) { return handler(args...); }                                   \
        CUPOOL_AFTER_COMMA(CUPOOL_EACH_##arity(CUPOOL_ARGUMENT, type)));                                \
  }
// clang-format on
