#include "cli/call_sites.h"

#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "cli/json_number.h"
#include "cli/launch.h"
#include "config/text.h"

namespace cupool::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFramesShown = 4;
constexpr std::size_t kAddressesPerRun = 4096;
constexpr std::size_t kLongestName = 100;

using Frame = std::pair<std::string, std::uint64_t>;  // Module and offset.
// A frame has several names where calls were inlined.
using Names = std::map<Frame, Strings>;

std::string unnamed(const Frame& frame) {
  return fs::path(frame.first).filename().string() + '+' + hexadecimal(frame.second);
}

// The output is an address, then a function line and a location line for each level of inlining.
void read_names(const std::string& output, const std::string& module, Names& names) {
  std::istringstream lines(output);
  Frame frame(module, 0);
  for (std::string function, location; std::getline(lines, function);) {
    if (function.starts_with("0x")) {
      frame.second = std::strtoull(function.c_str(), nullptr, 16);
    } else if (std::getline(lines, location) && function != "??") {
      if (function.size() > kLongestName) function = function.substr(0, kLongestName) + "...";
      location = location.substr(0, location.find(" (discriminator"));
      const bool has_line =
          !location.starts_with("??") && !location.ends_with(":?") && !location.ends_with(":0");
      names[frame].push_back(function + (has_line ? " at " + location : " in " + unnamed(frame)));
    }
  }
}

Names name_frames(const std::set<Frame>& frames) {
  Names names;
  for (auto frame = frames.begin(); frame != frames.end();) {
    const std::string& module = frame->first;
    Strings command{"addr2line", "-afiCs", "-e", module};
    for (; frame != frames.end() && frame->first == module && command.size() < kAddressesPerRun; ++frame) {
      command.push_back(hexadecimal(frame->second));
    }
    std::error_code ignored;
    if (!module.starts_with('/') || !fs::is_regular_file(module, ignored)) continue;
    auto output = output_of(command);
    command[0] = "llvm-addr2line";
    if (!output) output = output_of(command);
    read_names(output.value_or(""), module, names);
  }
  return names;
}

bool is_allocation_call(const std::string& name) {
  static const Strings prefixes{"cudaMalloc", "cudaHostAlloc", "cudaError cudaMalloc", "libcudart",
                                "__cudart"};
  return std::ranges::any_of(prefixes, [&](const std::string& prefix) { return name.starts_with(prefix); });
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
    if (fs::path(frame.first).filename().string().starts_with("libc.so") && shown.size() > 1) {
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
