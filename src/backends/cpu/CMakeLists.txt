find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

# This holds the kernels for the instructions that every processor of its kind has.
eaves_component(cpu USES eaves_plan)
target_include_directories(eaves_cpu SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
set_source_files_properties(kernels/kernels.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)

# Compiles them once more, with the given flags, as the table kNAMEKernels.
function(eaves_cpu_kernels name)
  add_library(eaves_cpu_${name} OBJECT kernels/kernels.cpp)
  target_include_directories(eaves_cpu_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(eaves_cpu_${name} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
  target_compile_definitions(eaves_cpu_${name} PRIVATE EAVES_KERNELS=k${name}Kernels HWY_DISABLE_PCLMUL_AES)
  target_compile_options(eaves_cpu_${name} PRIVATE ${ARGN})
  target_sources(eaves_cpu PRIVATE $<TARGET_OBJECTS:eaves_cpu_${name}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # The few such processors that lack the prefetch for writing skip it.
  eaves_cpu_kernels(Avx2 -march=x86-64-v3 -mprfchw)
  eaves_cpu_kernels(Avx512 -march=x86-64-v4 -mprfchw)
endif()
