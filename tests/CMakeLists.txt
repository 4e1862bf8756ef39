option(CUPOOL_GPU_TESTS "Build the programs that need nvcc" ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
include_directories("${PROJECT_SOURCE_DIR}")

add_subdirectory(bench)
# Nothing below is timed.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O1>")
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

add_library(sim_objects OBJECT
  sim/call.cpp sim/contexts.cpp sim/memory.cpp sim/pointers.cpp sim/resolver.cpp sim/streams.cpp sim/work.cpp)
target_link_libraries(sim_objects PUBLIC cuda_headers)
set_target_properties(sim_objects PROPERTIES CXX_VISIBILITY_PRESET hidden)
foreach(driver sim old_sim)
  add_library(${driver} SHARED $<TARGET_OBJECTS:sim_objects>)
  target_link_options(${driver} PRIVATE LINKER:-Bsymbolic)
  set_target_properties(${driver} PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests/${driver}")
endforeach()
target_link_options(old_sim PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/sim/old_driver.map")

# These get whichever libcuda.so.1 the loader finds: the real one, or one that LD_LIBRARY_PATH names.
function(driver_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE sim cuda_headers)
  set_target_properties(${name} PROPERTIES SKIP_BUILD_RPATH ON)
endfunction()
driver_program(conformance
  conformance/captures.cpp conformance/contexts.cpp conformance/errors.cpp conformance/main.cpp
  conformance/queries.cpp conformance/sharing.cpp conformance/waits.cpp)
driver_program(stress gpu/stress.cpp)
driver_program(bench_hooks bench/hooks.cpp)
driver_program(footprint gpu/footprint.cpp)
driver_program(demo_driver demo/driver_loop.cpp)
driver_program(scenarios
  scenarios/contexts.cpp scenarios/faults.cpp scenarios/main.cpp scenarios/pooling.cpp scenarios/pressure.cpp
  scenarios/process.cpp scenarios/streams.cpp)
target_include_directories(scenarios PRIVATE "${PROJECT_SOURCE_DIR}/shim/include")
set_source_files_properties(scenarios/pooling.cpp PROPERTIES COMPILE_OPTIONS "-g1;-O0")

add_executable(lookups guests/lookups.cpp)
add_library(other_interposer MODULE guests/other_interposer.cpp)
add_library(lazy_stub MODULE guests/lazy_stub.cpp)
add_library(failing_malloc MODULE guests/failing_malloc.cpp)
add_library(no_barrier MODULE guests/no_barrier.cpp)
foreach(target lookups other_interposer no_barrier)
  target_link_libraries(${target} PRIVATE cuda_headers)
endforeach()
foreach(number 1 2)
  add_library(lookalike${number} SHARED guests/lookalike.cpp)
  target_compile_definitions(lookalike${number} PRIVATE NUMBER=${number})
endforeach()
target_link_options(lookalike1 PRIVATE LINKER:--no-as-needed)
target_link_libraries(lookalike1 PRIVATE lookalike2)

add_subdirectory(unit)
add_subdirectory(fuzz)
if(CUPOOL_GPU_TESTS AND CUPOOL_NVCC)
  set(CMAKE_CUDA_COMPILER "${CUPOOL_NVCC}" CACHE FILEPATH "")
  set(CMAKE_CUDA_ARCHITECTURES 75 90 CACHE STRING "")
  enable_language(CUDA)
  add_subdirectory(gpu)
endif()
