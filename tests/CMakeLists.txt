find_package(GTest REQUIRED)

add_compile_options(-O0) # Tests compile in half the time, and the work is in the libraries.
eaves_precompiled(eaves_test_headers <gmock/gmock.h> <gtest/gtest.h>)
target_link_libraries(eaves_test_headers PRIVATE GTest::gmock)

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
