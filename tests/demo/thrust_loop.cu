// An ordinary CUDA program: a Thrust loop whose temporaries come and go, with a pinned staging buffer.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>

#include <chrono>
#include <cstdio>

int main() {
  if (cudaFree(nullptr) != cudaSuccess) return 77;
  const auto start = std::chrono::steady_clock::now();
  long long checksum = 0;
  for (int step = 0; step < 500; ++step) {
    const int count = 200'000 + step % 20 * 20'000;
    unsigned* staging = nullptr;
    if (cudaMallocHost(&staging, count * sizeof(unsigned)) != cudaSuccess) return 1;
    for (int at = 0; at < count; ++at) staging[at] = (at + step) * 2654435761U;
    thrust::device_vector<unsigned> values(staging, staging + count);
    thrust::sort(values.begin(), values.end());
    checksum += thrust::reduce(values.begin(), values.begin() + count / 2, 0LL);
    cudaFreeHost(staging);
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  std::printf("%.3f s, checksum %lld\n", time.count(), checksum);
}
