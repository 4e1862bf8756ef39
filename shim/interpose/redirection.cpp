#include "shim/interpose/redirection.h"

#include "shim/base/process.h"
#include "shim/interpose/driver.h"
#include "shim/interpose/driver_lifetime.h"
#include "shim/interpose/unseen_captures.h"

namespace cupool {
namespace {

// Every driver has this one.
constexpr Symbol kWitness = Symbol::cuMemFree_v2;

bool is_hooked(const LoadedLibrary& library) {
  return library.definition_of(name_of(kWitness)) == stand_in_of(kWitness);
}

// Such a library wraps some of the driver's functions, and leaves the rest to the real one.
bool depends_on_another_driver(const LoadedLibrary& driver) {
  return any_library([&](const LoadedLibrary& library) {
    return library.entry_of(name_of(kWitness)) != nullptr && driver.depends_on(library);
  });
}

bool is_a_hooked_name(const char* name) {
  for (std::size_t number = 0; number < kNamedHookCount; ++number) {
    if (is_same_name(name, name_of(static_cast<Symbol>(number)))) return true;
  }
  return false;
}

// The driver's entry for each hook, or null.
constinit std::array<Elf64_Sym*, kHookCount> entries{};

void take_unknown_captures(const LoadedLibrary& driver) {
  std::size_t spare = kNamedHookCount;
  for (Elf64_Sym& entry : driver.symbols()) {
    const char* name = driver.name_of(entry);
    if (entry.st_shndx == SHN_UNDEF || !begins_capture(name) || is_a_hooked_name(name)) continue;
    if (spare == kHookCount) return expect_unseen_captures();
    entries[spare] = &entry;
    name_spare_hook(static_cast<Symbol>(spare), name);
    function_of(static_cast<Symbol>(spare++)) = driver.address_of(entry);
  }
}

// False if only the loader can tell where one of them is.
bool take_functions(const LoadedLibrary& driver) {
  for (std::size_t number = 0; number < static_cast<std::size_t>(Symbol::none); ++number) {
    const auto symbol = static_cast<Symbol>(number);
    Elf64_Sym* entry = is_spare_hook(symbol) ? nullptr : driver.entry_of(name_of(symbol));
    if (entry != nullptr && ELF64_ST_TYPE(entry->st_info) == STT_GNU_IFUNC) return false;
    function_of(symbol) = entry != nullptr ? driver.address_of(*entry) : nullptr;
    if (number < kHookCount) entries[number] = entry;
  }
  take_unknown_captures(driver);
  return true;
}

// The loader adds a symbol's value to the base of its library, so the sum can lie in another one.
bool redirect_symbols(const LoadedLibrary& driver) {
  const std::span symbols = driver.symbols();
  const WritablePages writable(driver, symbols.data(), symbols.size_bytes());
  if (!writable) return false;
  for (std::size_t number = 0; number < kHookCount; ++number) {
    const auto stand_in = reinterpret_cast<Elf64_Addr>(stand_in_of(static_cast<Symbol>(number)));
    if (entries[number] != nullptr) entries[number]->st_value = stand_in - driver.base();
  }
  return true;
}

// Gives the stand-in for one of the driver's hooked functions, and null for any other address. A process can
// have a million addresses to try.
class StandIns {
 public:
  StandIns() {
    for (std::size_t number = 0; number < kHookCount; ++number) {
      const auto function = reinterpret_cast<Elf64_Addr>(function_of(static_cast<Symbol>(number)));
      if (function != 0 && function < lowest_) lowest_ = function;
      if (function > highest_) highest_ = function;
    }
  }

  void* operator()(void* address) const {
    if (reinterpret_cast<Elf64_Addr>(address) - lowest_ > highest_ - lowest_) return nullptr;
    for (std::size_t number = 0; number < kHookCount; ++number) {
      if (function_of(static_cast<Symbol>(number)) == address)
        return stand_in_of(static_cast<Symbol>(number));
    }
    return nullptr;
  }

 private:
  Elf64_Addr lowest_ = ~Elf64_Addr{0};
  Elf64_Addr highest_ = 0;
};

// A library that uses the driver without depending on it can be relocated first. cupool cannot correct it,
// since it cannot tell whether the loader has made those pages read-only yet, or still has to write to them.
bool any_function_is_bound() {
  const StandIns stand_in_for;
  return any_library([&](const LoadedLibrary& library) {
    bool is_bound = false;
    library.for_each_address_slot(
        [&](void** slot) { is_bound = is_bound || stand_in_for(*slot) != nullptr; });
    return is_bound;
  });
}

// Only the first library of the driver's name counts. A later one is a driver that the first one wraps, or
// has contexts and memory of its own.
template <typename Hook>
void hook_driver(Hook hook) {
  any_library([&](const LoadedLibrary& library) {
    if (!library.goes_by("libcuda.so.1") || library.entry_of(name_of(kWitness)) == nullptr) return false;
    if (!is_hooked(library) && (depends_on_another_driver(library) || !hook(library))) note_unhooked_driver();
    return true;
  });
}

}  // namespace

void hook_driver_of_the_start() {
  hook_driver([](const LoadedLibrary& driver) {
    return take_functions(driver) && redirect_symbols(driver) && replace_bound_addresses(StandIns());
  });
}

void pass_over_driver() {
  hook_driver([](const LoadedLibrary& /*driver*/) { return false; });
}

void hook_new_driver(const char* bound_name) {
  hook_driver([=](const LoadedLibrary& driver) {
    if (!driver.awaits(bound_name) || !take_functions(driver) || any_function_is_bound()) return false;
    note_closable_driver(driver.path());
    return redirect_symbols(driver);
  });
}

}  // namespace cupool
