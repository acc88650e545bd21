find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

# These parsers lie in libraries that would bring in all of eaves, which takes long to build under sanitizers.
set(parsers cli/files/npy.cpp cli/files/zip.cpp api/calibration/scales_file.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/src/)
add_executable(eaves_fuzz targets.cpp ${parsers} $<IF:$<BOOL:${EAVES_FUZZ}>,mutator.cpp,replay.cpp>)
target_include_directories(eaves_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(eaves_fuzz PRIVATE eaves_tensorflow eaves_runtime nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_link_options(eaves_fuzz PRIVATE $<$<BOOL:${EAVES_FUZZ}>:-fsanitize=fuzzer,address,undefined>)
set_source_files_properties(mutator.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
