#include "shim/life/call_stacks.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <array>
#include <climits>
#include <unordered_map>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker defines these.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start;
extern "C" [[gnu::visibility("hidden")]] const char __etext;
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

#include "pool/base/held_locks.h"

namespace cupool {
namespace {

constexpr std::size_t kMostFrames = 32;
constexpr std::size_t kMostStacks = 100'000;

struct RawStack {
  std::array<Address, kMostFrames> calls{};
  std::size_t depth = 0;

  bool operator==(const RawStack&) const = default;
  std::size_t operator()(const RawStack& stack) const {
    std::size_t hash = 0;
    for (const Address call : stack.calls) hash = hash * 0x9E3779B97F4A7C15ULL + call;
    return hash;
  }
};

struct Frame {
  std::size_t module = 0;
  Address offset = 0;
};

struct Table {
  std::unordered_map<RawStack, SiteId, RawStack> ids;
  std::vector<std::vector<Frame>> stacks;
  std::vector<std::string> modules;
};

constinit Mutex mutex;
constinit Table* table = nullptr;

_Unwind_Reason_Code add_frame(_Unwind_Context* frame, void* argument) {
  auto& stack = *static_cast<RawStack*>(argument);
  const Address resume = _Unwind_GetIP(frame);
  const bool own =
      resume >= reinterpret_cast<Address>(&__ehdr_start) && resume < reinterpret_cast<Address>(&__etext);
  // One byte back is inside the call, so its line is the caller's.
  if (resume != 0 && !own) stack.calls.at(stack.depth++) = resume - 1;
  return stack.depth == kMostFrames ? _URC_END_OF_STACK : _URC_NO_REASON;
}

std::pair<std::string, Address> locate(Address call) {
  Dl_info symbol{};
  link_map* module = nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (dladdr1(reinterpret_cast<void*>(call), &symbol, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) ==
      0) {
    return {"", call};
  }
  std::array<char, PATH_MAX> path{};
  const char* name = module->l_name[0] != '\0' ? module->l_name : "/proc/self/exe";
  return {realpath(name, path.data()) != nullptr ? path.data() : name, call - module->l_addr};
}

}  // namespace

SiteId record_call_stack() {
  RawStack raw;
  _Unwind_Backtrace(&add_frame, &raw);
  {
    const std::scoped_lock lock(mutex);
    if (table == nullptr) table = new Table;
    if (const auto known = table->ids.find(raw); known != table->ids.end()) return known->second;
    if (table->stacks.size() >= kMostStacks) return 0;
  }
  // Now, while the modules are certain to be loaded; without the mutex, as it takes the loader's lock.
  std::vector<std::pair<std::string, Address>> located;
  for (std::size_t at = 0; at < raw.depth; ++at) located.push_back(locate(raw.calls.at(at)));

  const std::scoped_lock lock(mutex);
  if (const auto known = table->ids.find(raw); known != table->ids.end()) return known->second;
  std::vector<Frame> frames;
  for (const auto& [path, offset] : located) {
    const auto module =
        static_cast<std::size_t>(std::ranges::find(table->modules, path) - table->modules.begin());
    if (module == table->modules.size()) table->modules.push_back(path);
    frames.push_back({module, offset});
  }
  table->stacks.push_back(std::move(frames));
  return table->ids[raw] = static_cast<SiteId>(table->stacks.size());
}

void add_call_stacks(JsonWriter& json, const std::set<SiteId>& used) {
  const std::scoped_lock lock(mutex);
  if (table == nullptr) return;
  json.key("modules").open_array();
  for (const std::string& module : table->modules) json.value(module);
  json.close_array().key("stacks").open_array();
  for (const SiteId id : used) {
    json.open_object().field("id", id).key("frames").open_array();
    for (const Frame& frame : table->stacks.at(id - 1)) json.row(frame.module, frame.offset);
    json.close_array().close_object();
  }
  json.close_array();
}

}  // namespace cupool
