# These run while the loader relocates libraries. No sanitizer and no wrapper of a libc function is ready then.
set(relocation_time_sources interpose/driver.cpp interpose/driver_lifetime.cpp interpose/libc.cpp
  interpose/library_watch.cpp interpose/loaded_library.cpp interpose/redirection.cpp interpose/writable_pages.cpp)
set_source_files_properties(${relocation_time_sources} PROPERTIES
  COMPILE_OPTIONS "-O2;-fno-sanitize=all;-fno-builtin;-fno-lto")

add_library(cupool_library SHARED
  api.cpp
  base/activity.cpp base/board.cpp base/control_group.cpp base/cores.cpp base/file_mark.cpp
  base/file_status.cpp base/files.cpp base/host_memory.cpp base/log.cpp
  base/crew.cpp base/pieces.cpp base/postponed.cpp base/process.cpp base/worker.cpp
  ${relocation_time_sources} interpose/stand_ins.S interpose/unseen_captures.cpp
  sync/barrier.cpp sync/capture_search.cpp sync/captures.cpp sync/context.cpp sync/contexts.cpp
  sync/event_lanes.cpp sync/private_stream.cpp sync/stream_hold.cpp sync/submission_gate.cpp
  sources/address_map.cpp sources/device_source.cpp sources/driver_source.cpp sources/host_pages.cpp
  sources/managed_source.cpp sources/pinned_source.cpp sources/sources.cpp
  release/driver_sink.cpp release/queued_frees.cpp release/real_frees.cpp
  caches/brokers.cpp caches/default_pool.cpp caches/other_processes.cpp caches/pool_scrubber.cpp
  memory/clearing.cpp memory/cuda_pool.cpp memory/direct_blocks.cpp memory/direct_clearer.cpp memory/eraser.cpp
  memory/forks.cpp memory/free_modes.cpp memory/ipc_handle.cpp memory/managed_hints.cpp
  memory/page_state.cpp memory/pending_frees.cpp memory/pool_wipe.cpp memory/pools.cpp
  memory/sync_memops.cpp
  managed/blocks.cpp managed/launch.cpp managed/prefetch.cpp
  copy/copy_use.cpp copy/eligibility.cpp copy/host_work.cpp copy/staged_copy.cpp copy/stream_wait.cpp
  copy/ring.cpp copy/transfer.cpp
  life/call_stacks.cpp life/control_server.cpp  life/neighbours.cpp life/releaser.cpp
  life/report_signal.cpp life/reports.cpp life/services.cpp life/trace_recorder.cpp
  serve/admission.cpp serve/allocate.cpp serve/closing.cpp serve/copy.cpp serve/free.cpp
  serve/interrupted.cpp serve/retry.cpp
  hooks/bounds.cpp hooks/capture.cpp hooks/context.cpp hooks/copies.cpp hooks/memory.cpp hooks/pointers.cpp hooks/resolver.cpp
  hooks/sharing.cpp hooks/streams.cpp hooks/thin.cpp
  hooks/batches.cpp hooks/driver_pools.cpp hooks/launches.cpp hooks/managed.cpp hooks/unpooled.cpp)
target_include_directories(cupool_library PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>"
                                         "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
target_link_libraries(cupool_library PRIVATE cupool_pool cuda_headers spdlog_headers ${CMAKE_DL_LIBS})
target_compile_options(cupool_library PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:-ftls-model=initial-exec>")
cupool_product_code(cupool_library)

# A good guest: only libc at load time, and no symbol but the API and __gmon_start__. With "now", the loader
# binds every name before it calls cupool's resolver.
target_link_options(cupool_library PRIVATE
  "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map"
  LINKER:--as-needed,--gc-sections,-Bsymbolic-functions,-z,nodelete,-z,now)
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
