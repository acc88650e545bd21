eaves_test(runtime USES eaves_api)
set_source_files_properties(graph_page_test.cpp PROPERTIES
  COMPILE_DEFINITIONS GRAPH_PAGE="${PROJECT_SOURCE_DIR}/docs/engine-graph.md")
