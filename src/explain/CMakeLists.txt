find_package(nlohmann_json REQUIRED)

file(GLOB page CONFIGURE_DEPENDS page/*)
add_custom_command(
  OUTPUT page_template.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/page -DOUTPUT=page_template.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedPage.cmake
  DEPENDS ${page} EmbedPage.cmake
  COMMENT "Embedding the page")

eaves_component(explain COLD USES eaves_runtime)
target_sources(eaves_explain PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_template.cpp)
target_link_libraries(eaves_explain PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(reports/json.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
