find_package(ZLIB REQUIRED)

eaves_test(runtime USES eaves_api ZLIB::ZLIB)
target_include_directories(runtime_test SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/src/runtime/schema ${FLATBUFFERS_INCLUDE_DIR})
set_source_files_properties(vocabulary_test.cpp PROPERTIES COMPILE_DEFINITIONS SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
