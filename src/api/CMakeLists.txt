eaves_component(api USES eaves_explain eaves_runtime eaves_builder eaves_onnx eaves_tensorflow eaves_reference eaves_cpu eaves_cuda)
find_package(nlohmann_json REQUIRED)
target_link_libraries(eaves_api PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(calibration/scales_file.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(extract.cpp inspect.cpp subject.cpp calibration/budget.cpp calibration/calibrator.cpp
  calibration/observer.cpp calibration/precision.cpp calibration/requests.cpp calibration/study.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

# libeaves.so takes whole the components that define public names, and from the others what those need.
add_library(eaves_shared SHARED $<TARGET_OBJECTS:eaves_api> $<TARGET_OBJECTS:eaves_explain> $<TARGET_OBJECTS:eaves_base>)
target_include_directories(eaves_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(eaves_shared INTERFACE cxx_std_17)
target_link_libraries(eaves_shared PRIVATE eaves_api)
# It is never unloaded, because the thread pool's workers sleep inside it.
target_link_options(eaves_shared PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,nodelete")
set_target_properties(eaves_shared PROPERTIES
  OUTPUT_NAME eaves
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
if(NOT SKBUILD) # A wheel holds no links.
  set_target_properties(eaves_shared PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
