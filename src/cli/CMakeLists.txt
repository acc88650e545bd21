find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# Linked statically where the system allows, so that the command can be copied to a machine without them.
set(CMAKE_FIND_LIBRARY_SUFFIXES .a ${CMAKE_FIND_LIBRARY_SUFFIXES})
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(eaves_cli ${sources})
set_target_properties(eaves_cli PROPERTIES OUTPUT_NAME eaves)
target_link_libraries(eaves_cli PRIVATE
  eaves_api eaves_base CLI11::CLI11 nlohmann_json::nlohmann_json PNG::PNG JPEG::JPEG ZLIB::ZLIB)
target_precompile_headers(eaves_cli REUSE_FROM eaves_headers)
eaves_cold(eaves_cli)

# These hold the large header libraries, and nothing in them is hot.
set_source_files_properties(arguments.cpp bench_json.cpp exec/json.cpp tool_json.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
