# It is built with the library's own optimization, unlike the other test programs.
if(CUPOOL_COMMAND)
  add_executable(bench_core core.cpp)
  target_link_libraries(bench_core PRIVATE cupool_readers)
  cupool_product_code(bench_core)
endif()
