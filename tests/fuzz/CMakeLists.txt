find_package(ZLIB REQUIRED)

set(array_files ${PROJECT_SOURCE_DIR}/src/cli/files/npy.cpp ${PROJECT_SOURCE_DIR}/src/cli/files/zip.cpp)
add_executable(eaves_fuzz targets.cpp ${array_files} $<$<NOT:$<BOOL:${EAVES_FUZZ}>>:replay.cpp>)
target_include_directories(eaves_fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(eaves_fuzz PRIVATE eaves_tensorflow eaves_runtime ZLIB::ZLIB)
target_link_options(eaves_fuzz PRIVATE $<$<BOOL:${EAVES_FUZZ}>:-fsanitize=fuzzer,address,undefined>)
