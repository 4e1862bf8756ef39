#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands/commands.h"
#include "cli/views/table.h"

namespace cupool::cli {

int show_config(const Settings& settings, ConfigFormat format) {
  if (format == ConfigFormat::json) {
    std::cout << nlohmann::ordered_json::parse(settings_json(settings)).dump(2) << '\n';
  } else if (format == ConfigFormat::markdown) {
    std::cout << "| Variable | Default | Accepts | Meaning |\n|---|---|---|---|\n";
    for (const Option& option : options()) {
      std::cout << "| `" << option.variable() << "` | `" << option.text({}) << "` | " << option.accepts()
                << " | " << option.help << " |\n";
    }
  } else {
    Table table("lll");
    for (const Option& option : options()) {
      const bool changed = option.text(settings) != option.text({});
      table.add(
          {option.variable(), option.text(settings) + (changed ? " (set)" : ""), std::string(option.help)});
    }
    std::cout << table;
  }
  return 0;
}

}  // namespace cupool::cli
