#pragma once

#include <atomic>
#include <type_traits>

namespace cupool {

// Keeps the highest of the values that several threads give.
template <typename Value>
void raise_to(std::atomic<Value>& highest, std::type_identity_t<Value> value) {
  for (Value before = highest; before < value && !highest.compare_exchange_weak(before, value);) {
  }
}

}  // namespace cupool
