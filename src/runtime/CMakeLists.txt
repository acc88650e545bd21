find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

set(schemas file/graph.fbs file/engine.fbs file/plan.fbs)
set(generated graph_generated.h engine_generated.h plan_generated.h)
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/schema/)
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${FLATC} --cpp --scoped-enums -o ${CMAKE_CURRENT_BINARY_DIR}/schema ${schemas}
  DEPENDS ${schemas}
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMENT "Generating the engine file's schema")

eaves_component(runtime USES eaves_plan)
target_sources(eaves_runtime PRIVATE ${generated})
target_include_directories(eaves_runtime SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/schema ${FLATBUFFERS_INCLUDE_DIR})
set_source_files_properties(file/engine_file.cpp PROPERTIES COMPILE_DEFINITIONS EAVES_RELEASE="${PROJECT_VERSION}")
