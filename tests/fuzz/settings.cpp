// Any value is refused with a message, or prints as text that reads back the same.
#include "config/options.h"
#include "tests/support/fake_pool.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace cupool;
  const std::string value(reinterpret_cast<const char*>(data), size);
  const std::array<const char*, 2> environment{value.c_str(), nullptr};
  load_settings(environment.data());
  for (const Option& option : options()) {
    Settings first;
    Settings second;
    if (!option.apply("fuzz", value, first).empty()) continue;
    require(option.apply("fuzz", option.text(first), second).empty(), "a printed value was refused");
    require(option.json(first) == option.json(second), "a printed value read back differently");
  }
  return 0;
}
