// Shows other processes that a file's writer is still running. It keeps no descriptor open.
#pragma once

#include <memory>
#include <string>

namespace cupool {

class FileMark {
 public:
  FileMark() = default;
  // `file` must be open for reading. A file system without locks leaves the file unmarked.
  explicit FileMark(int file);

  static bool is_on(const std::string& path);

 private:
  struct Unmap {
    void operator()(void* mapping) const;
  };
  std::unique_ptr<void, Unmap> mapping_;
};

}  // namespace cupool
