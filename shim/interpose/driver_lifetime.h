// A program may close the driver, but cupool's threads and its exit handler go on calling it. So the first
// hook opens a reference that is never closed. A program that only looks at a driver can still unload it.
#pragma once

#include <atomic>

namespace cupool {

namespace detail {
inline constinit std::atomic<const char*> closable_driver = nullptr;
[[gnu::cold]] void try_to_keep_driver();
}  // namespace detail

inline void note_closable_driver(const char* path) { detail::closable_driver.store(path); }

inline void keep_driver_loaded() {
  if (detail::closable_driver.load(std::memory_order_relaxed) != nullptr) detail::try_to_keep_driver();
}

}  // namespace cupool
