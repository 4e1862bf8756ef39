#include "config/options.h"

#include <algorithm>

#include "config/option_types.h"

namespace cupool {
namespace {

using namespace option_types;
using namespace std::string_view_literals;

constexpr std::array kPoolModes{"on"sv, "observe"sv, "off"sv};
constexpr std::array kFreeModes{"wait"sv, "fence"sv, "defer"sv};
constexpr std::array kBackings{"driver"sv, "shared"sv, "huge"sv};
constexpr std::array kFills{"none"sv, "zero"sv, "poison"sv};
constexpr std::array kChecks{"report"sv, "always"sv};
constexpr std::array kLevels{"trace"sv, "debug"sv, "info"sv, "warn"sv, "error"sv, "critical"sv, "off"sv};

template <auto Field, typename Type>
constexpr Option option(std::string_view key, std::string_view help) {
  return {key,
          help,
          std::is_same_v<Type, Switch>,
          &Type::accepts,
          [](std::string_view text, Settings& settings) { settings.*Field = Type::parse(text); },
          [](const Settings& settings) { return Type::text(settings.*Field); },
          [](const Settings& settings) { return Type::json(settings.*Field); }};
}

constexpr std::array kOptions{
    option<&Settings::pool, Choice<PoolMode, kPoolModes>>(
        "pool", "Whether cupool works; observe only counts and times the calls, and off does nothing"),
    option<&Settings::segment_size, SegmentSize>(
        "segment_size",
        "How much to take at once for managed blocks over 1 MiB, and for device ones with FILL=none"),
    option<&Settings::pinned_segment_size, SegmentSize>(
        "pinned_segment_size", "How much to pin at once for pinned blocks over 1 MiB"),
    option<&Settings::carve, Switch>(
        "carve", "Whether device blocks may share a driver allocation; off leaves IPC handles untouched"),
    option<&Settings::limit, Limit>("limit", "Cap on a device's cudaMalloc memory, live plus cached"),
    option<&Settings::pinned_limit, Limit>("pinned_limit", "Cap on pinned bytes held, live plus cached"),
    option<&Settings::cache_limit, CacheLimit>(
        "cache_limit", "Most freed memory to keep, per device and kind; auto keeps what FITS allows"),
    option<&Settings::pinned_cache_limit, CacheLimit>(
        "pinned_cache_limit", "Most freed pinned memory to keep; auto keeps at most 1G"),
    option<&Settings::preallocate, Batches>("preallocate",
                                            "Memory to take at the first allocation on each device"),
    option<&Settings::pinned_preallocate, Batches>("pinned_preallocate",
                                                   "Memory to pin at the first pinned allocation"),
    option<&Settings::fits_percent, Share>(
        "fits", "Share of the card that is kept for the job; higher means less cache, on the host too"),
    option<&Settings::neighbours, Switch>("neighbours",
                                          "Share one allowance with the user's other cupool processes on the "
                                          "GPU, and have them empty their caches before running out"),
    option<&Settings::idle_release, Duration>("idle_release",
                                              "Give back cached memory that has been unused for this long"),
    option<&Settings::free, Choice<FreeMode, kFreeModes>>(
        "free",
        "What a free waits for; fence stops the host's wait, and defer also the wait between streams"),
    option<&Settings::async, Switch>(
        "async", "Serve cudaMallocAsync from the pool; gives up pool attributes and survival of a reset"),
    option<&Settings::managed, Switch>("managed", "Reuse and prefetch managed memory; off only counts it"),
    option<&Settings::pinned_backing, Choice<PinnedBacking, kBackings>>(
        "pinned_backing", "Who maps pinned memory; huge gives up sharing it with a forked child"),
    option<&Settings::copy_threads, Threads>("copy_threads",
                                             "Threads that stage a large pageable copy, the caller included"),
    option<&Settings::fill, Choice<Fill, kFills>>(
        "fill", "What a new block holds; none gives up zeros, and the isolation of a block that is exported"),
    option<&Settings::report, Path<true>>("report", "Where the JSON report goes"),
    option<&Settings::report_every, Duration>("report_every", "Rewrite the report at this interval"),
    option<&Settings::signal, Signal>("signal", "Signal that writes a report"),
    option<&Settings::stacks, Switch>("stacks", "Record the call stack of each allocation"),
    option<&Settings::trace, Path<false>>("trace", "Where a CSV trace of allocations and frees goes"),
    option<&Settings::check, Choice<CheckMode, kChecks>>(
        "check", "Check cupool's own records for each report, or after every operation"),
    option<&Settings::log, Choice<LogLevel, kLevels>>("log", "Least severe message written to stderr"),
    option<&Settings::strict, Switch>("strict", "A bad setting or a failed check ends the process"),
};

std::string unknown_variable_message(std::string_view name) {
  const std::string wanted = to_upper(name.substr(0, 64));
  const Option& nearest = *std::ranges::min_element(
      kOptions, {}, [&](const Option& option) { return edit_distance(wanted, option.variable()); });
  return printable(name.substr(0, 64)) + " is not a setting; the nearest is " + nearest.variable();
}

}  // namespace

std::string Option::variable() const { return std::string(kVariablePrefix) + to_upper(key); }

std::string Option::flag() const {
  std::string name = "--" + std::string(key);
  std::ranges::replace(name, '_', '-');
  return name;
}

std::string Option::apply(std::string_view source, std::string_view value, Settings& settings) const {
  value = unwrap(value);
  try {
    if (!value.empty()) parse(value, settings);
    return "";
  } catch (const BadValue& error) {
    return std::string(source) + ": " + excerpt(value) + ' ' + error.what() + "; it accepts " + accepts();
  }
}

std::span<const Option> options() { return kOptions; }

const Option* find_option(std::string_view key) {
  const auto* found = std::ranges::find(kOptions, key, &Option::key);
  return found == kOptions.end() ? nullptr : found;
}

std::string settings_json(const Settings& settings) {
  std::string json;
  for (const Option& option : kOptions)
    json += (json.empty() ? '{' : ',') + json_string(option.key) + ':' + option.json(settings);
  return json + '}';
}

LoadedSettings load_settings(const char* const* environment) {
  LoadedSettings loaded;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const std::string_view name = entry.substr(0, entry.find('='));
    if (name.size() == entry.size() || !to_upper(name).starts_with(kVariablePrefix)) continue;
    const Option* option = find_option(to_lower(name.substr(kVariablePrefix.size())));
    std::string problem = option != nullptr && option->variable() == name
                              ? option->apply(name, entry.substr(name.size() + 1), loaded.settings)
                              : unknown_variable_message(name);
    if (!problem.empty()) loaded.problems.push_back(std::move(problem));
  }
  return loaded;
}

}  // namespace cupool
