# eaves_component(NAME [USES target...]) makes the library eaves_NAME from every source under the current folder.
# USES lists what it may depend on: see docs/architecture.md.
function(eaves_component name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(eaves_${name} STATIC ${sources})
  target_include_directories(eaves_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(eaves_${name} PUBLIC ${ARG_USES})
endfunction()

# eaves_test(NAME [USES target...]) makes the GoogleTest program NAME_test from the sources in the current folder.
function(eaves_test name)
  cmake_parse_arguments(ARG "" "" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${name}_test PRIVATE -O0) # Tests compile in half the time, and the work is in the libraries.
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()
