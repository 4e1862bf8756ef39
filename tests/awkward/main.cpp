// awkward NAME    runs one load, and prints one line of JSON with its result and figures
// awkward --list  prints each load's name, whether it needs a real GPU, and the settings to run it with
//
// tests/bench/run.py runs the loads bare and preloaded, and compares them.
#include <cstdio>
#include <cstdlib>
#include <string>

#include "tests/awkward/loads.h"

namespace {

Loads all_loads() {
  Loads all;
  for (const Loads& topic : {capacity_loads(), growth_loads(), release_loads(), neighbour_loads(),
                             sharing_loads(), capture_loads(), guest_loads(), copy_loads()})
    all.insert(all.end(), topic.begin(), topic.end());
  return all;
}

}  // namespace

int main(int count, char** arguments) {
  const std::string wanted = count == 2 ? arguments[1] : "";
  if (wanted == kNeighbourArgument) {
    serve_as_neighbour();
    return 0;
  }
  if (wanted == "--list") {
    for (const Load& load : all_loads()) {
      std::printf("%s %s", load.name.c_str(), load.needs_gpu ? "gpu" : "any");
      for (const std::string& setting : load.settings) std::printf(" %s", setting.c_str());
      std::printf("\n");
    }
    return 0;
  }
  for (const Load& load : all_loads()) {
    if (load.name != wanted) continue;
    load.run();
    return 0;
  }
  std::fputs("usage: awkward NAME, where awkward --list gives the names\n", stderr);
  return 2;
}
