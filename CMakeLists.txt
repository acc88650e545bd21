cmake_minimum_required(VERSION 3.22)
project(eaves VERSION 0.1.0 LANGUAGES CXX)

option(EAVES_TESTS "Build the tests" ON)
set(EAVES_PYTHON "" CACHE FILEPATH "A Python with requirements/python.txt installed, to build the package for")
option(EAVES_WERROR "Treat warnings as errors" OFF)
option(EAVES_FUZZ "Instrument for libFuzzer, under ASan and UBSan: see scripts/fuzz" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_OPTIMIZE_DEPENDENCIES ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

find_program(CCACHE ccache)
if(CCACHE)
  # ccache needs the sloppiness to work with precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros ${CCACHE})
endif()

# For programs too, which could not share the libraries' precompiled header under -fPIE.
add_compile_options(-fPIC -fno-semantic-interposition)
# Without contraction a float expression gives the same bits on every host, which sizes and indices depend on.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off $<$<BOOL:${EAVES_WERROR}>:-Werror>)
# GCC 12 warns falsely inside libstdc++'s strings and variants.
add_compile_options("$<$<CXX_COMPILER_ID:GNU>:-Wno-restrict;-Wno-maybe-uninitialized>")
# Clang overlooks that a lambda advances a loop's variable.
add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-for-loop-analysis>)

if(EAVES_FUZZ)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -gline-tables-only -DNDEBUG")
  # What compiles soonest, for a short pass.
  set(CMAKE_CXX_FLAGS_DEBUG "-DNDEBUG -fsanitize-address-outline-instrumentation")
  add_compile_definitions(FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
endif()

include(cmake/Libraries.cmake)
include(cmake/Components.cmake)

foreach(folder base model ir ops formats/common formats/onnx formats/tensorflow passes plan backends/reference backends/cpu backends/cuda builder runtime explain api c cli)
  add_subdirectory(src/${folder})
endforeach()

if(EAVES_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()

include(cmake/Install.cmake)

if(EAVES_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
