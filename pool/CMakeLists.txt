add_library(cupool_pool STATIC
  arena.cpp block_table.cpp budget.cpp checker.cpp free_index.cpp history.cpp json_writer.cpp mapping.cpp
  occupancy.cpp policy.cpp pool.cpp pool_growth.cpp pool_leases.cpp pool_release.cpp report.cpp spin_lock.cpp trace_format.cpp)
target_link_libraries(cupool_pool PUBLIC cupool_config Threads::Threads)
target_compile_options(cupool_pool PRIVATE -ftls-model=initial-exec)
cupool_product_code(cupool_pool)

# Reads what the library writes; never part of the library.
add_library(cupool_readers STATIC csv_reader.cpp replay.cpp report_reader.cpp trace_reader.cpp)
target_link_libraries(cupool_readers PUBLIC cupool_pool)
cupool_product_code(cupool_readers)
