// The option table. Variables, flags, help, the reference doc and the report's settings all follow from it.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/json_values.h"
#include "config/settings.h"

namespace cupool {

inline constexpr std::string_view kVariablePrefix = "CUPOOL_";

struct Option {
  std::string_view key;
  std::string_view help;
  bool is_switch;
  std::string (*accepts)();
  void (*parse)(std::string_view, Settings&);
  std::string (*text)(const Settings&);
  std::string (*json)(const Settings&);

  [[nodiscard]] std::string variable() const;
  [[nodiscard]] std::string flag() const;
  // Gives the message for a bad value, which leaves `settings` as it was, or an empty string.
  [[nodiscard]] std::string apply(std::string_view source, std::string_view value, Settings& settings) const;
};

std::span<const Option> options();
const Option* find_option(std::string_view key);

std::string settings_json(const Settings& settings);

struct LoadedSettings {
  Settings settings;
  std::vector<std::string> problems;
};

// `environment` is a null-terminated list of NAME=value.
LoadedSettings load_settings(const char* const* environment);

}  // namespace cupool
