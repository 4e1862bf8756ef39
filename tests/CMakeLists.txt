option(CUPOOL_GPU_TESTS "Build the programs that need nvcc" ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
include_directories("${PROJECT_SOURCE_DIR}")

if(NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(bench)
endif()
# Nothing below is timed.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O1>")
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

add_library(visible_mremap OBJECT support/visible_mremap.cpp)
if(CUPOOL_SANITIZE MATCHES thread)
  target_link_libraries(cupool_library PRIVATE visible_mremap)
endif()

add_library(sim_objects OBJECT
  sim/call.cpp sim/contexts.cpp sim/copies.cpp sim/managed.cpp sim/memory.cpp sim/pointers.cpp sim/pools.cpp
  sim/residency.cpp sim/resolver.cpp sim/streams.cpp sim/work.cpp)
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
  conformance/captures.cpp conformance/contexts.cpp conformance/copies.cpp conformance/copy_bounds.cpp
  conformance/default_pool.cpp conformance/errors.cpp conformance/main.cpp conformance/managed.cpp
  conformance/queries.cpp conformance/sharing.cpp conformance/waits.cpp)
driver_program(awkward
  awkward/background.cpp awkward/capacity.cpp awkward/captures.cpp awkward/copies.cpp awkward/growth.cpp
  awkward/guest.cpp awkward/main.cpp awkward/neighbours.cpp awkward/releases.cpp awkward/sharing.cpp
  awkward/trial.cpp)
driver_program(answers
  answers/bulk.cpp answers/capacity.cpp answers/copies.cpp answers/main.cpp
  answers/pages.cpp answers/pools.cpp answers/prefetches.cpp answers/sharing.cpp answers/zeros.cpp)
add_library(deeply_bound MODULE guests/deeply_bound.cpp)
target_link_libraries(deeply_bound PRIVATE sim cuda_headers)
set_target_properties(deeply_bound PROPERTIES SKIP_BUILD_RPATH ON)
add_dependencies(answers deeply_bound)
driver_program(interpreter
  differential/interpreter/copies.cpp differential/interpreter/main.cpp differential/interpreter/memory.cpp
  differential/interpreter/operation.cpp differential/interpreter/processes.cpp differential/interpreter/work.cpp)
driver_program(stress gpu/stress.cpp)
driver_program(bench_hooks bench/hooks.cpp)
driver_program(bench_copies bench/copies.cpp)
driver_program(bench_pairs bench/pairs.cpp)
driver_program(bench_managed bench/managed.cpp)
driver_program(bench_first_use bench/first_use.cpp)
driver_program(footprint bench/footprint.cpp)
driver_program(demo_driver demo/driver_loop.cpp)
# The first file supplies the inline functions, which the tests of call sites need with their line numbers.
driver_program(scenarios
  scenarios/allowance.cpp scenarios/clearing.cpp scenarios/pooling.cpp scenarios/contexts.cpp scenarios/copies.cpp scenarios/faults.cpp
  scenarios/guest.cpp scenarios/interrupted.cpp scenarios/lifetimes.cpp scenarios/main.cpp scenarios/pressure.cpp scenarios/process.cpp
  scenarios/prefetches.cpp scenarios/releases.cpp
  scenarios/default_pool.cpp scenarios/kernel_features.cpp scenarios/managed.cpp scenarios/streams.cpp)
target_include_directories(scenarios PRIVATE "${PROJECT_SOURCE_DIR}/shim/include")
target_link_libraries(scenarios PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(scenarios/pooling.cpp PROPERTIES COMPILE_OPTIONS "-g1;-O0")

add_executable(lookups guests/lookups.cpp)
add_library(other_interposer MODULE guests/other_interposer.cpp)
add_library(lazy_stub MODULE guests/lazy_stub.cpp)
add_library(failing_malloc MODULE guests/failing_malloc.cpp)
add_library(time_faker MODULE guests/time_faker.cpp)
add_library(no_barrier MODULE guests/no_barrier.cpp)
add_library(lower_layer MODULE guests/lower_layer.cpp)
add_library(dlopen_wrapper MODULE guests/dlopen_wrapper.cpp)
add_library(runtime_like SHARED guests/runtime_like.cpp)
add_library(mpi_like SHARED guests/mpi_like.cpp)
foreach(target lookups other_interposer no_barrier lower_layer dlopen_wrapper runtime_like mpi_like)
  target_link_libraries(${target} PRIVATE cuda_headers)
endforeach()
# With the older kind of symbol table, and with the driver among its own dependencies.
target_link_options(other_interposer PRIVATE LINKER:--hash-style=sysv,--no-as-needed)
target_link_libraries(other_interposer PRIVATE sim)
foreach(order IN ITEMS "mpi_like;runtime_like;sim" "runtime_like;mpi_like;sim" "sim;mpi_like;runtime_like")
  list(GET order 0 first)
  add_executable(mpi_program_${first}_first guests/mpi_program.cpp)
  target_link_options(mpi_program_${first}_first PRIVATE LINKER:--no-as-needed)
  target_link_libraries(mpi_program_${first}_first PRIVATE ${order} cuda_headers)
endforeach()
foreach(name cancelled new_captures patcher)
  driver_program(${name} guests/${name}.cpp)
endforeach()
foreach(number 1 2)
  add_library(lookalike${number} SHARED guests/lookalike.cpp)
  target_compile_definitions(lookalike${number} PRIVATE NUMBER=${number})
endforeach()
target_link_options(lookalike1 PRIVATE LINKER:--no-as-needed)
target_link_libraries(lookalike1 PRIVATE lookalike2)
add_library(on_demand_loader SHARED guests/on_demand.cpp)
target_compile_definitions(on_demand_loader PRIVATE LOADER)
add_library(on_demand_user MODULE guests/on_demand.cpp)
target_link_libraries(on_demand_user PRIVATE on_demand_loader)
# Without the start files, cupool first hears of them at a look-up.
target_link_options(on_demand_loader PUBLIC -nostartfiles)
foreach(number 1 2)
  add_library(variables_definer${number} SHARED guests/early_variables.cpp)
  target_compile_definitions(variables_definer${number} PRIVATE DEFINER)
  # Only one can have this address, so the other is likely to get a lower one, and a negative base.
  target_link_options(variables_definer${number} PRIVATE LINKER:-Ttext-segment=0x7ffff0000000)
endforeach()
add_library(variables_user MODULE guests/early_variables.cpp)
target_link_libraries(variables_user PRIVATE variables_definer1)
# Its references have no type, since the linker has seen no definition.
add_library(variables_unlinked_user SHARED guests/early_variables.cpp)
add_library(variables_group MODULE guests/early_variables.cpp)
target_link_options(variables_group PRIVATE LINKER:--no-as-needed)
target_link_libraries(variables_group PRIVATE variables_unlinked_user variables_definer1 variables_definer2)
# On x86, the loader copies the variables into such a program.
add_executable(variables_program guests/early_variables.cpp)
target_compile_definitions(variables_program PRIVATE PROGRAM)
target_compile_options(variables_program PRIVATE -fno-pic)
target_link_libraries(variables_program PRIVATE variables_definer1 -no-pie)
set_target_properties(variables_program PROPERTIES POSITION_INDEPENDENT_CODE OFF)
add_library(untyped_call SHARED guests/untyped_call.cpp)
target_compile_options(untyped_call PRIVATE -fno-plt)
add_library(untyped_call_with_driver MODULE guests/untyped_call.cpp)
target_compile_definitions(untyped_call_with_driver PRIVATE PARENT)
target_link_options(untyped_call_with_driver PRIVATE LINKER:--no-as-needed)
target_link_libraries(untyped_call PRIVATE cuda_headers)
target_link_libraries(untyped_call_with_driver PRIVATE untyped_call sim cuda_headers)

add_library(start_watcher MODULE guests/start_watcher.cpp)
# Under cupool an opened library does not hear of its dependencies' starts, so this one must bring none.
set_target_properties(start_watcher PROPERTIES LINKER_LANGUAGE C)
target_link_options(start_watcher PRIVATE LINKER:--as-needed)
add_library(waiting_plugin MODULE guests/waiting_plugin.cpp)
add_library(waiting_plugin_opener SHARED guests/waiting_plugin.cpp)
target_compile_definitions(waiting_plugin_opener PRIVATE PLUGIN_PATH="$<TARGET_FILE:waiting_plugin>")
add_executable(waiting_plugin_program guests/waiting_plugin.cpp)
target_compile_definitions(waiting_plugin_program PRIVATE PROGRAM)
target_link_libraries(waiting_plugin_program PRIVATE waiting_plugin_opener)
add_executable(debugger_state guests/debugger_state.cpp)
add_library(busy_loader_asker SHARED guests/busy_loader.cpp)
add_executable(busy_loader guests/busy_loader.cpp)
target_compile_definitions(busy_loader PRIVATE PROGRAM)
target_link_libraries(busy_loader PRIVATE busy_loader_asker)

if(CMAKE_CROSSCOMPILING)
  return()
endif()
driver_program(own_spdlog guests/own_spdlog.cpp)
target_link_libraries(own_spdlog PRIVATE spdlog_headers)
target_compile_options(own_spdlog PRIVATE -O0)
set_target_properties(own_spdlog PROPERTIES ENABLE_EXPORTS ON)
add_subdirectory(unit)
if(CUPOOL_COMMAND)
  add_subdirectory(fuzz)
endif()
if(CUPOOL_GPU_TESTS AND CUPOOL_NVCC)
  set(CMAKE_CUDA_COMPILER "${CUPOOL_NVCC}" CACHE FILEPATH "")
  set(CMAKE_CUDA_ARCHITECTURES 75 90 CACHE STRING "")
  enable_language(CUDA)
  add_subdirectory(gpu)
endif()
