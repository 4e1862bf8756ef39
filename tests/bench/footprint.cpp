// Plays a four-column trace against the driver. Prints the peak of device memory by the driver's count, and
// the time that the allocations and frees took.
#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>
#include <string>

#include "tests/bench/sampling.h"
#include "tests/support/gpu.h"
#include "tests/support/unhooked.h"

int main(int count, char** arguments) {
  EXPECT(count == 2);
  use_primary_context();
  const std::size_t before = free_device_bytes();
  std::size_t least = before;
  double time = 0;
  std::map<std::string, CUdeviceptr> blocks;
  std::ifstream trace(arguments[1]);
  for (std::string line; std::getline(trace, line);) {
    std::ranges::replace(line, ',', ' ');
    std::string kind;
    std::string operation;
    std::string id;
    std::size_t bytes = 0;
    std::istringstream(line) >> kind >> operation >> id >> bytes;
    if (kind != "device") continue;
    CUdeviceptr& block = blocks[id];
    const auto start = Clock::now();
    if (operation == "free") OK(cuMemFree(block));
    if (operation == "alloc") block = allocate(bytes);
    time += microseconds_since(start);
    if (operation == "alloc") least = std::min(least, free_device_bytes());
  }
  print_answer(std::to_string(blocks.size()),
               {{"peak memory", static_cast<double>(before - least)}, {"time", time}});
}
