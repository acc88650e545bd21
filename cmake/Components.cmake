find_package(fmt REQUIRED)
get_target_property(FMT_INCLUDE_DIRS fmt::fmt-header-only INTERFACE_INCLUDE_DIRECTORIES)

# eaves_precompiled(NAME header...) makes the target NAME, whose precompiled header others reuse. Parsing these headers
# would otherwise be half of the build. A source with its own -O0 sets SKIP_PRECOMPILE_HEADERS.
function(eaves_precompiled name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_include_directories(${name} SYSTEM PRIVATE ${FMT_INCLUDE_DIRS})
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <cmath> <cstring> <functional> <map> <memory> <mutex> <numeric> <optional> <set> <span> <string>
    <unordered_map> <unordered_set> <utility> <variant> <vector> <fmt/core.h> ${ARGN})
endfunction()

eaves_precompiled(eaves_headers)

# eaves_component(NAME [COLD] [USES target...]) makes the library eaves_NAME from every source under the current folder.
# USES lists what it may depend on: see docs/architecture.md. COLD says that it holds no hot loop.
function(eaves_component name)
  cmake_parse_arguments(ARG "COLD" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(eaves_${name} STATIC ${sources})
  target_include_directories(eaves_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(eaves_${name} SYSTEM PUBLIC ${FMT_INCLUDE_DIRS})
  target_link_libraries(eaves_${name} PUBLIC ${ARG_USES})
  target_precompile_headers(eaves_${name} REUSE_FROM eaves_headers)
  if(ARG_COLD)
    eaves_cold(eaves_${name})
  endif()
endfunction()

# Compiles a target in two thirds of the time.
function(eaves_cold target)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endfunction()

# eaves_test(NAME [USES target...]) makes the GoogleTest program NAME_test from the sources in the current folder.
function(eaves_test name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} GTest::gmock GTest::gtest_main)
  target_precompile_headers(${name}_test REUSE_FROM eaves_test_headers)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
