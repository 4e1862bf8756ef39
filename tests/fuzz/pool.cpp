// The input chooses the operations of the model test.
#include "tests/support/pool_model.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  std::size_t used = 0;
  cupool::PoolModel model([&](std::uint64_t count) {
    std::uint64_t value = 0;
    for (std::uint64_t span = 1; span < count && used < size; span <<= 8) value = value << 8 | data[used++];
    return value % count;
  });
  while (used < size) model.step();
  return 0;
}
