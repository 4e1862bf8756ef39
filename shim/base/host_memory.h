// How much memory the machine and the process's control group allow.
#pragma once

#include <string>

#include "config/settings.h"

namespace cupool {

// `root` stands before /proc and /sys.
Bytes host_capacity(const std::string& root = "");
Bytes host_available(const std::string& root = "");

}  // namespace cupool
