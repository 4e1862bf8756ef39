#include "cli/views/call_sites.h"

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "cli/readers/json_number.h"
#include "cli/readers/symbols.h"
#include "config/text.h"

namespace cupool::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFramesShown = 4;
constexpr std::size_t kLongestName = 100;

using Frame = std::pair<std::string, std::uint64_t>;  // Module and offset.
// A frame has several names where calls were inlined.
using Names = std::map<Frame, Strings>;

std::string unnamed(const Frame& frame) {
  return fs::path(frame.first).filename().string() + '+' + hexadecimal(frame.second);
}

std::string describe(const SourcePlace& place, const Frame& frame) {
  const bool too_long = place.function.size() > kLongestName;
  return place.function.substr(0, kLongestName) + (too_long ? "..." : "") +
         (place.file.empty() ? " in " + unnamed(frame)
                             : " at " + place.file + ':' + std::to_string(place.line));
}

Names name_frames(const std::set<Frame>& frames) {
  Names names;
  for (auto frame = frames.begin(); frame != frames.end();) {
    const std::string& module = frame->first;
    const auto end = frames.upper_bound({module, UINT64_MAX});
    std::error_code ignored;
    if (module.starts_with('/') && fs::is_regular_file(module, ignored)) {
      for (Symbols symbols(module); frame != end; ++frame) {
        for (const SourcePlace& place : symbols.at(frame->second))
          names[*frame].push_back(describe(place, *frame));
      }
    }
    frame = end;
  }
  return names;
}

bool is_allocation_call(const std::string& name) {
  static const Strings prefixes{"cudaMalloc", "cudaHostAlloc", "cudaError cudaMalloc", "libcudart",
                                "__cudart"};
  return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
}

// Before glibc 2.34, the file has its version in its name.
bool is_in_libc(const Frame& frame) {
  const std::string file = fs::path(frame.first).filename();
  return file.starts_with("libc.so") || file.starts_with("libc-2.");
}

// The runtime's own frames say nothing about who allocated.
Strings shown_frames(const std::vector<Frame>& stack, const Names& names) {
  Strings shown;
  for (const Frame& frame : stack) {
    const auto known = names.find(frame);
    for (const std::string& name : known != names.end() ? known->second : Strings{unnamed(frame)}) {
      shown.push_back(name);
      if (is_allocation_call(name) || unnamed(frame).starts_with("libcudart")) shown.clear();
    }
    if (is_in_libc(frame) && shown.size() > 1) {
      shown.pop_back();
      break;
    }
  }
  shown.resize(std::min(shown.size(), kFramesShown));
  return shown;
}

}  // namespace

std::vector<CallSite> call_sites_of(const Json& report) {
  if (!report.contains("stacks")) return {};
  std::map<std::uint64_t, std::vector<Frame>> stacks;
  std::set<Frame> frames;
  for (const Json& stack : report.at("stacks")) {
    for (const Json& frame : stack.at("frames")) {
      const Frame located(report.at("modules").at(whole_number(frame.at(0), "frames")),
                          whole_number(frame.at(1), "frames"));
      stacks[count_in(stack, "id")].push_back(located);
      frames.insert(located);
    }
  }
  const Names names = name_frames(frames);
  std::map<Strings, CallSite> grouped;
  for (const Json& pool : report.at("pools")) {
    for (const Json& usage : pool.value("call_sites", Json::array())) {
      Strings shown = shown_frames(stacks[count_in(usage, "stack")], names);
      if (shown.empty()) shown.emplace_back("unknown");
      CallSite& site = grouped[shown];
      site.frames = shown;
      site.live_bytes += count_in(usage, "live_bytes");
      site.live_blocks += count_in(usage, "live_blocks");
      site.bytes_at_peak += count_in(usage, "bytes_at_peak");
      site.blocks_at_peak += count_in(usage, "blocks_at_peak");
    }
  }
  std::vector<CallSite> sites;
  sites.reserve(grouped.size());
  for (auto& [shown, site] : grouped) sites.push_back(std::move(site));
  return sites;
}

}  // namespace cupool::cli
