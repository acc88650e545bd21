# Lays the package out under build/python: the compiled module, and links to the sources.
if(EAVES_PYTHON)
  set(Python_EXECUTABLE ${EAVES_PYTHON})
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/eaves)
set(sources ${CMAKE_CURRENT_SOURCE_DIR}/eaves)
file(GLOB_RECURSE files RELATIVE ${sources} CONFIGURE_DEPENDS eaves/*.py eaves/*.pyi eaves/py.typed)
foreach(file ${files})
  get_filename_component(folder ${package}/${file} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(RELATIVE_PATH from_folder ${folder} ${sources}/${file})
  file(CREATE_LINK ${from_folder} ${package}/${file} SYMBOLIC)
endforeach()

# With nanobind's runtime in a package of its own, one binary serves every Python from 3.10 on.
nanobind_add_module(eaves_python NB_SUPPRESS_WARNINGS BACKEND_MODULE nanobind_backend
  core/arrays.cpp core/explain.cpp core/module.cpp core/operators.cpp core/precision.cpp core/serving.cpp core/tools.cpp)
target_link_libraries(eaves_python PRIVATE eaves_shared)
set_target_properties(eaves_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package} BUILD_RPATH_USE_ORIGIN ON)
