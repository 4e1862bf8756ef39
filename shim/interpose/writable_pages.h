// Makes a part of a loaded library writable for the length of a scope.
#pragma once

#include "shim/interpose/loaded_library.h"

namespace cupool {

class WritablePages {
 public:
  // The part is either in the library's symbol table, or the loader has finished relocating the library.
  WritablePages(const LoadedLibrary& library, const void* part, std::size_t size);
  ~WritablePages();
  WritablePages(const WritablePages&) = delete;
  WritablePages& operator=(const WritablePages&) = delete;

  // False if the system refuses.
  explicit operator bool() const { return is_writable_; }

 private:
  void* pages_ = nullptr;
  std::size_t size_ = 0;
  int rights_ = 0;
  bool is_writable_ = false;
};

// For a library that has been relocated. False if the system refuses.
bool store_address(const LoadedLibrary& library, void** slot, void* address);

}  // namespace cupool
