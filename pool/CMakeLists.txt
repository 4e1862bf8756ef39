add_library(cupool_pool STATIC
  base/mapping.cpp base/spin_lock.cpp
  heap/arena.cpp heap/block_table.cpp heap/checker.cpp heap/free_index.cpp heap/occupancy.cpp heap/start_index.cpp
  cache/budget.cpp cache/history.cpp cache/leases.cpp cache/pool.cpp cache/pool_segments.cpp cache/pool_state.cpp cache/segment_map.cpp
  reclaim/broker.cpp reclaim/pool_cache.cpp reclaim/shortage.cpp
  allocator/allocator.cpp
  formats/json_writer.cpp formats/report.cpp formats/trace_format.cpp)
target_link_libraries(cupool_pool PUBLIC cupool_config Threads::Threads)
target_compile_options(cupool_pool PRIVATE -ftls-model=initial-exec)
cupool_product_code(cupool_pool)
