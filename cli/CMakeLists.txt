find_package(CLI11 REQUIRED)

# The page's parts become one string in the command.
set(page_script "")
foreach(part elements.js charts.js view.js)
  file(READ page/${part} text)
  string(APPEND page_script "${text}")
endforeach()
file(READ page/style.css page_style)
file(READ page/page.html page)
string(CONFIGURE "${page}" page @ONLY)
file(CONFIGURE OUTPUT page_template.h @ONLY
     CONTENT "#pragma once\n#include <string_view>\ninline constexpr std::string_view kPageTemplate = R\"page(@page@)page\";\n")
file(GLOB page_parts page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page_parts})

add_library(cupool_views STATIC
  advice.cpp call_sites.cpp launch.cpp page.cpp ranks.cpp report_text.cpp summary.cpp table.cpp)
target_link_libraries(cupool_views PUBLIC cupool_readers)
target_include_directories(cupool_views SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
file(RELATIVE_PATH bin_to_lib "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
target_compile_definitions(cupool_views PRIVATE CUPOOL_BIN_TO_LIB="${bin_to_lib}")

add_executable(cupool_command
  bandwidth.cpp config.cpp control.cpp doctor.cpp main.cpp program_check.cpp replay.cpp report.cpp tune.cpp)
target_link_libraries(cupool_command PRIVATE cupool_views cuda_headers CLI11::CLI11 ${CMAKE_DL_LIBS})
set_target_properties(cupool_command PROPERTIES OUTPUT_NAME cupool RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
if(NOT CUPOOL_SANITIZE)
  target_link_options(cupool_command PRIVATE -static-libstdc++ -static-libgcc)
endif()
# The hot code is in the pool, and these build in half the time this way.
foreach(target cupool_views cupool_command)
  target_compile_options(${target} PRIVATE -O1)
endforeach()
