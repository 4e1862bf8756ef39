// A small program for the profiler and the sanitizer. With an argument, it writes past the end of a block.
#include "tests/gpu/runtime_support.cuh"

int main(int count, char** /*arguments*/) {
  skip_without_gpu();
  for (int round = 0; round < 3; ++round) {
    int* block = device_array<int>(100);
    busy_for<<<1, 1>>>(1, block + (count > 1 ? 100 : 99));
    OK(cudaFree(block));
  }
  std::puts("finished");
}
