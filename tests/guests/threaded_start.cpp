// A plugin whose constructor, which holds the loader's lock, waits for a thread that allocates.
#include "tests/support/gpu.h"

namespace {

[[gnu::constructor]] void warm_up() {
  OK(cuInit(0));
  std::thread([] {
    use_primary_context();
    for (int round = 0; round < 2; ++round) OK(cuMemFree(allocate(kKiB)));
  }).join();
}

}  // namespace
