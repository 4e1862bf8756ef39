// Single values as JSON text.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace cupool {

using Json = nlohmann::json;

// Bytes that are not UTF-8, as in a program's name, become U+FFFD.
std::string json_string(std::string_view text);
std::string json_number(double number);

}  // namespace cupool
