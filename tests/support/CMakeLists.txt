# What the tests of primitives, passes and the builder share.
add_library(eaves_test_support STATIC graphs.cpp random_graph.cpp)
target_include_directories(eaves_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(eaves_test_support PUBLIC eaves_ops GTest::gmock)
target_precompile_headers(eaves_test_support REUSE_FROM eaves_test_headers)
