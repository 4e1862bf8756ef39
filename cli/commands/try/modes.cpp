#include "cli/commands/try/modes.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <sstream>

#include "cli/commands/commands.h"
#include "cli/commands/try/job.h"
#include "config/text.h"

namespace cupool::cli::trying {
namespace {

struct OptIn {
  const char* key;
  const char* value;
  const char* gives_up;
};

// Roughly from the least to the most that is given up; docs/free-modes.md has the details.
constexpr std::array kOptIns{
    OptIn{"pinned_backing", "huge", "sharing pinned memory with a forked child"},
    OptIn{"fill", "none", "zeros in new blocks, and hiding other blocks from an IPC importer"},
    OptIn{"async", "on", "the default pool's attributes, and stream-ordered memory surviving a reset"},
    OptIn{"free", "fence", "a free as a barrier for the host, and kernel faults reported by a free"},
    OptIn{"free", "defer",
          "a free as a barrier for the host or between streams, and kernel faults reported by it"}};

Settings settings_of(const Choices& choices) {
  Settings settings;
  for (const auto& [key, value] : choices) {
    const std::string problem = find_option(key)->apply(key, value, settings);
    if (!problem.empty()) throw Failure(problem);
  }
  return settings;
}

Strings flags_of(Choices choices) {
  const auto chosen = [&](const auto& setting) {
    return choices.contains(setting.first) && choices[setting.first] == setting.second;
  };
  Strings flags;
  if (std::ranges::all_of(kFast, chosen)) {
    for (const auto& [key, value] : kFast) choices.erase(key);
    flags.emplace_back("--fast");
  }
  for (const auto& [key, value] : choices) flags.insert(flags.end(), {find_option(key)->flag(), value});
  return flags;
}

Mode mode_of(Choices added, const Choices& given) {
  Mode mode{added.empty() ? "cupool" : shell_line(flags_of(added))};
  added.insert(given.begin(), given.end());
  mode.choices = std::move(added);
  const Settings settings = settings_of(mode.choices);
  for (const OptIn& opt_in : kOptIns) {
    if (find_option(opt_in.key)->text(settings) == opt_in.value) mode.gives_up.emplace_back(opt_in.gives_up);
  }
  return mode;
}

void remove_cupool_from_preload() {
  const char* preload = std::getenv("LD_PRELOAD");
  if (preload == nullptr) return;
  std::string list = preload;
  std::ranges::replace(list, ':', ' ');
  std::istringstream libraries(list);
  std::string others;
  for (std::string library; libraries >> library;) {
    if (!std::filesystem::path(library).filename().string().starts_with("libcupool.so"))
      others += (others.empty() ? "" : ":") + library;
  }
  setenv("LD_PRELOAD", others.c_str(), 1);
}

}  // namespace

Choices take_choices_from_environment() {
  Choices choices;
  for (const Option& option : options()) {
    const char* value = std::getenv(option.variable().c_str());
    if (value != nullptr && !unwrap(value).empty()) choices.emplace(option.key, unwrap(value));
    unsetenv(option.variable().c_str());
  }
  remove_cupool_from_preload();
  return choices;
}

std::vector<Mode> modes_to_try(const Choices& given, bool all) {
  std::vector<Choices> additions(1);
  if (all) {
    for (const OptIn& opt_in : kOptIns) additions.push_back({{opt_in.key, opt_in.value}});
    additions.emplace_back(kFast.begin(), kFast.end());
  }
  std::vector<Mode> modes;
  std::set<std::string> tried;
  for (const Choices& added : additions) {
    Mode mode = mode_of(added, given);
    if (tried.insert(settings_json(settings_of(mode.choices))).second) modes.push_back(std::move(mode));
  }
  return modes;
}

Strings run_wrapper(const std::string& command, const Choices& choices) {
  Strings words = flags_of(choices);
  words.insert(words.begin(), {command, "run"});
  words.emplace_back("--");
  return words;
}

}  // namespace cupool::cli::trying
