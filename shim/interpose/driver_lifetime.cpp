#include "shim/interpose/driver_lifetime.h"

#include <atomic>

#include "shim/interpose/libc.h"

namespace cupool {
namespace {

constinit std::atomic<const char*> closable_driver = nullptr;

}  // namespace

void note_closable_driver(const char* path) { closable_driver = path; }

void keep_driver_loaded() {
  if (const char* path = closable_driver.exchange(nullptr)) libc.dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
}

}  // namespace cupool
