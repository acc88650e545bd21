# A library of its own, so that its name outlasts the releases that change the C++ ABI.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(eaves_c SHARED ${sources})
target_include_directories(eaves_c PRIVATE ${PROJECT_SOURCE_DIR}/src INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(eaves_c PRIVATE eaves_shared)
target_link_options(eaves_c PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(eaves_c PROPERTIES SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
eaves_cold(eaves_c)
