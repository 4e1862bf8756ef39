add_library(cupool_library SHARED
  api.cpp
  base/files.cpp base/host_memory.cpp base/log.cpp base/process.cpp base/worker.cpp
  interpose/dlsym.cpp interpose/driver.cpp interpose/loader.cpp interpose/variables.cpp interpose/dlsym_entry.S
  memory/address_map.cpp memory/barrier.cpp memory/captures.cpp memory/context.cpp memory/contexts.cpp
  memory/cuda_pool.cpp memory/device_pool.cpp memory/huge_pages.cpp memory/ipc_handle.cpp
  memory/pending_work.cpp memory/pinned_pool.cpp memory/submission_gate.cpp memory/sync_memops.cpp
  life/call_stacks.cpp life/control_server.cpp life/releaser.cpp life/report_signal.cpp life/reports.cpp
  life/services.cpp life/trace_recorder.cpp
  hooks/capture.cpp hooks/context.cpp hooks/memory.cpp hooks/pointers.cpp hooks/resolver.cpp
  hooks/serve.cpp hooks/sharing.cpp hooks/streams.cpp hooks/thin.cpp)
target_include_directories(cupool_library PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                                         "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(cupool_library PRIVATE cupool_pool cuda_headers spdlog_headers ${CMAKE_DL_LIBS})
target_compile_options(cupool_library PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ftls-model=initial-exec>")
cupool_product_code(cupool_library)
# A sanitizer's runtime calls dlsym before it is ready to check anything.
set_source_files_properties(interpose/dlsym.cpp interpose/loader.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

# A good guest: only libc at load time, and no symbol but the hooks and the API.
target_link_options(cupool_library PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  LINKER:--as-needed,--gc-sections,-Bsymbolic-functions,-z,nodelete)
if(NOT CUPOOL_SANITIZE)
  # The C++ driver would add libm, which only discarded code refers to.
  set(CMAKE_CXX_IMPLICIT_LINK_LIBRARIES "")
  set_target_properties(cupool_library PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(cupool_library PRIVATE cupool_config -l:libstdc++.a "$<$<NOT:$<CONFIG:Release>>:m>")
  target_link_options(cupool_library PRIVATE -static-libgcc LINKER:--no-undefined)
endif()
set_target_properties(cupool_library PROPERTIES
  OUTPUT_NAME cupool
  EXPORT_NAME cupool
  LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
  LINK_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  PUBLIC_HEADER "${CMAKE_CURRENT_SOURCE_DIR}/include/cupool.h")
