// cuBLAS, cuFFT and cuSOLVER on pooled memory. Prints results that must equal those of a bare run.
#include <cublas_v2.h>
#include <cufft.h>
#include <cusolverDn.h>

#include <numeric>
#include <vector>

#include "tests/conformance/observe.h"
#include "tests/gpu/runtime_support.cuh"

namespace {

constexpr int kOrder = 256;
constexpr std::size_t kElements = std::size_t{kOrder} * kOrder;

float* upload_matrix() {
  std::vector<float> values(kElements);
  for (std::size_t at = 0; at < kElements; ++at)
    values[at] = static_cast<float>(at * 7919 % 101) / 101 + (at % (kOrder + 1) == 0 ? 50 : 0);
  auto* matrix = device_array<float>(kElements);
  OK(cudaMemcpy(matrix, values.data(), kElements * sizeof(float), cudaMemcpyDefault));
  return matrix;
}

void observe_and_free(const char* what, float* matrix) {
  std::vector<std::uint32_t> bits(kElements);
  OK(cudaMemcpy(bits.data(), matrix, kElements * sizeof(float), cudaMemcpyDefault));
  observe(what, std::accumulate(bits.begin(), bits.end(), std::uint64_t{0},
                                [](auto sum, auto word) { return sum * 31 + word; }));
  OK(cudaFree(matrix));
}

void multiply() {
  cublasHandle_t blas = nullptr;
  OK(cublasCreate(&blas));
  float* input = upload_matrix();
  auto* product = device_array<float>(kElements);
  const float one = 1;
  const float zero = 0;
  OK(cublasSgemm(blas, CUBLAS_OP_N, CUBLAS_OP_N, kOrder, kOrder, kOrder, &one, input, kOrder, input, kOrder,
                 &zero, product, kOrder));
  OK(cudaFree(input));
  observe_and_free("cuBLAS", product);
  OK(cublasDestroy(blas));
}

void transform() {
  cufftHandle plan = 0;
  OK(cufftPlan1d(&plan, kElements / 2, CUFFT_C2C, 1));
  float* signal = upload_matrix();
  OK(cufftExecC2C(plan, reinterpret_cast<cufftComplex*>(signal), reinterpret_cast<cufftComplex*>(signal),
                  CUFFT_FORWARD));
  observe_and_free("cuFFT", signal);
  OK(cufftDestroy(plan));
}

void factorise() {
  cusolverDnHandle_t solver = nullptr;
  OK(cusolverDnCreate(&solver));
  float* matrix = upload_matrix();
  int work_size = 0;
  OK(cusolverDnSgetrf_bufferSize(solver, kOrder, kOrder, matrix, kOrder, &work_size));
  auto* work = device_array<float>(static_cast<std::size_t>(work_size));
  int* pivots = device_array<int>(kOrder + 1);
  OK(cusolverDnSgetrf(solver, kOrder, kOrder, matrix, kOrder, work, pivots, pivots + kOrder));
  OK(cudaFree(work));
  OK(cudaFree(pivots));
  observe_and_free("cuSOLVER", matrix);
  OK(cusolverDnDestroy(solver));
}

}  // namespace

int main() {
  skip_without_gpu();
  for (int round = 0; round < 3; ++round) {
    multiply();
    transform();
    factorise();
  }
}
