find_package(Catch2 REQUIRED)
add_executable(unit_tests
  allowance_test.cpp broker_test.cpp checker_test.cpp config_test.cpp copy_test.cpp footprint_test.cpp
  lease_test.cpp machine_test.cpp managed_policy_test.cpp model_test.cpp pool_test.cpp retention_test.cpp stranding_test.cpp
  "${PROJECT_SOURCE_DIR}/shim/base/control_group.cpp" "${PROJECT_SOURCE_DIR}/shim/base/cores.cpp"
  "${PROJECT_SOURCE_DIR}/shim/base/file_mark.cpp" "${PROJECT_SOURCE_DIR}/shim/base/files.cpp"
  "${PROJECT_SOURCE_DIR}/shim/base/file_status.cpp" "${PROJECT_SOURCE_DIR}/shim/base/host_memory.cpp")
target_link_libraries(unit_tests PRIVATE cupool_pool)
if(Catch2_VERSION VERSION_LESS 3)
  target_sources(unit_tests PRIVATE catch_main.cpp)
  set_source_files_properties(catch_main.cpp PROPERTIES COMPILE_OPTIONS -O0)
  target_link_libraries(unit_tests PRIVATE Catch2::Catch2)
else()
  target_link_libraries(unit_tests PRIVATE Catch2::Catch2WithMain)
endif()
add_test(NAME unit COMMAND unit_tests)
