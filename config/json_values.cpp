#include "config/json_values.h"

#include <nlohmann/json.hpp>

namespace cupool {

std::string json_string(std::string_view text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}
std::string json_number(double number) { return Json(number).dump(); }

}  // namespace cupool
