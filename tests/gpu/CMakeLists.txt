# Programs that need nvcc and the runtime. They build without a GPU, and skip themselves on one that has none.
# CMake before 3.25.2 does not know this flag.
unset(CMAKE_CUDA_STANDARD)
add_compile_options(-std=c++20 -diag-suppress=177)
find_package(CUDAToolkit REQUIRED)
set(RMM_ROOT "${PROJECT_SOURCE_DIR}/.deps" CACHE PATH "Where pip put librmm-cu13, for the benchmark")

function(runtime_program name source)
  add_executable(${name} ${source})
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

runtime_program(runtime_static runtime_conformance.cu)
runtime_program(runtime_shared runtime_conformance.cu)
set_target_properties(runtime_shared PROPERTIES CUDA_RUNTIME_LIBRARY Shared)
runtime_program(runtime_per_thread runtime_conformance.cu)
target_compile_options(runtime_per_thread PRIVATE --default-stream=per-thread)
runtime_program(pressure pressure.cu CUDA::cublas CUDA::cuda_driver)
runtime_program(libraries libraries.cu CUDA::cublas CUDA::cufft CUDA::cusolver)
runtime_program(overrun overrun.cu)
runtime_program(demo_thrust ../demo/thrust_loop.cu)

runtime_program(bench_loads ../bench/loads.cu)
if(EXISTS "${RMM_ROOT}/librmm/include/rmm")
  target_compile_definitions(bench_loads PRIVATE WITH_RMM LIBCUDACXX_ENABLE_EXPERIMENTAL_MEMORY_RESOURCE)
  target_compile_options(bench_loads PRIVATE "-I${RMM_ROOT}/librmm/include/rapids")
  target_include_directories(bench_loads SYSTEM PRIVATE "${RMM_ROOT}/librmm/include" "${RMM_ROOT}/rapids_logger/include")
  target_link_directories(bench_loads PRIVATE "${RMM_ROOT}/librmm/lib64" "${RMM_ROOT}/rapids_logger/lib64")
  target_link_libraries(bench_loads PRIVATE rmm rapids_logger)
  # The wheel may want a newer libstdc++ than the build machine has.
  target_link_options(bench_loads PRIVATE LINKER:--allow-shlib-undefined)
endif()
