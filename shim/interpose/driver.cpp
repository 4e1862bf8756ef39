#include "shim/interpose/driver.h"

#include "shim/interpose/names.h"

// In stand_ins.S.
#define CUPOOL_DECLARATION(symbol, type, arity, handler) \
  extern "C" [[gnu::visibility("hidden")]] void cupool_stand_in_##symbol();
CUPOOL_HOOKS(CUPOOL_DECLARATION)
#undef CUPOOL_DECLARATION

namespace cupool {
namespace {

#define CUPOOL_NAME(symbol, type, arity, handler) #symbol,
constinit auto names = std::to_array<const char*>({CUPOOL_HOOKS(CUPOOL_NAME) CUPOOL_UNHOOKED(CUPOOL_NAME)});
#undef CUPOOL_NAME

#define CUPOOL_STAND_IN(symbol, type, arity, handler) &cupool_stand_in_##symbol,
constexpr std::array<void (*)(), kHookCount> kStandIns{CUPOOL_HOOKS(CUPOOL_STAND_IN)};
#undef CUPOOL_STAND_IN

}  // namespace

const char* name_of(Symbol symbol) { return names[static_cast<std::size_t>(symbol)]; }

void name_spare_hook(Symbol symbol, const char* name) { names[static_cast<std::size_t>(symbol)] = name; }

void* stand_in_of(Symbol symbol) {
  return reinterpret_cast<void*>(kStandIns[static_cast<std::size_t>(symbol)]);
}

// A driver that binds its own names through the loader gives the stand-in itself.
void* stand_in_for(const char* base_name, const void* address) {
  for (std::size_t number = 0; number < kHookCount; ++number) {
    const auto symbol = static_cast<Symbol>(number);
    if ((function_of(symbol) == address || stand_in_of(symbol) == address) &&
        starts_with(name_of(symbol), base_name))
      return stand_in_of(symbol);
  }
  return nullptr;
}

}  // namespace cupool
