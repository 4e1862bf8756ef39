find_package(Threads REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

# Header-only, so that nothing but libc is loaded, and so that the build machine's copy serves a cross build.
find_path(CUPOOL_SPDLOG_INCLUDE spdlog/logger.h PATHS /usr/include REQUIRED)
add_library(spdlog_headers INTERFACE)
target_include_directories(spdlog_headers SYSTEM INTERFACE "${CUPOOL_SPDLOG_INCLUDE}")
target_compile_definitions(spdlog_headers INTERFACE
  FMT_HEADER_ONLY SPDLOG_NO_THREAD_ID SPDLOG_NO_TLS SPDLOG_DISABLE_DEFAULT_LOGGER)
if(NOT EXISTS "${CUPOOL_SPDLOG_INCLUDE}/spdlog/fmt/bundled")
  target_compile_definitions(spdlog_headers INTERFACE SPDLOG_FMT_EXTERNAL)
endif()

# The library needs only the driver's headers, which scripts/setup fetches where there is no toolkit.
function(cupool_accept_cuda_headers accepted folder)
  file(STRINGS "${folder}/cuda.h" version REGEX "^#define CUDA_VERSION [0-9]+")
  string(REGEX MATCH "[0-9]+" version "${version}")
  if(NOT version GREATER_EQUAL 13000)
    set(${accepted} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(CUPOOL_NVCC nvcc HINTS ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
cmake_path(GET CUPOOL_NVCC PARENT_PATH nvcc_folder)
find_path(CUPOOL_CUDA_INCLUDE cuda.h
          HINTS "${nvcc_folder}/.." ENV CUDA_HOME ENV CUDA_PATH "${PROJECT_SOURCE_DIR}/.deps/cuda/nvidia/cu13"
          PATHS /usr/local/cuda
          PATH_SUFFIXES include nvidia/cu13/include
          NO_CMAKE_FIND_ROOT_PATH
          VALIDATOR cupool_accept_cuda_headers)
if(NOT CUPOOL_CUDA_INCLUDE)
  message(FATAL_ERROR "cuda.h of CUDA 13 or later was not found. Run scripts/setup, or set CUPOOL_CUDA_INCLUDE.")
endif()
add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE "${CUPOOL_CUDA_INCLUDE}")
