find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)

# This holds the kernels for the instructions that every processor of its kind has.
eaves_component(cpu USES eaves_plan)
target_include_directories(eaves_cpu SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
set_source_files_properties(kernels/kernels.cpp dots/dots.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
# Highway's assertions need its library, and eaves takes only the headers.
set_source_files_properties(kernels/kernels.cpp dots/dots.cpp
                            PROPERTIES COMPILE_DEFINITIONS $<$<NOT:$<CONFIG:Release>>:HWY_IS_DEBUG_BUILD=0>)

# Compiles FOLDER/FOLDER.cpp once more, with the given flags.
function(eaves_cpu_variant folder name)
  set(target eaves_cpu_${folder}_${name})
  add_library(${target} OBJECT ${folder}/${folder}.cpp)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${target} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
  target_compile_definitions(${target} PRIVATE EAVES_KERNELS=k${name}Kernels EAVES_DOTS=${name} HWY_DISABLE_PCLMUL_AES)
  target_compile_options(${target} PRIVATE ${ARGN})
  target_sources(eaves_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # The few such processors that lack the prefetch for writing skip it.
  eaves_cpu_variant(kernels Avx2 -march=x86-64-v3 -mprfchw)
  eaves_cpu_variant(kernels Avx512 -march=x86-64-v4 -mprfchw)
  eaves_cpu_variant(dots Avx2 -march=x86-64-v3)
  eaves_cpu_variant(dots AvxVnni -march=x86-64-v3 -mavxvnni)
  eaves_cpu_variant(dots Avx512 -march=x86-64-v4)
  eaves_cpu_variant(dots Avx512Vnni -march=x86-64-v4 -mavx512vnni)
  eaves_cpu_variant(dots Avx512Bf16 -march=x86-64-v4 -mavx512vnni -mavx512bf16)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  eaves_cpu_variant(dots NeonDot -march=armv8.2-a+dotprod)
  eaves_cpu_variant(dots NeonBf16 -march=armv8.2-a+dotprod+bf16)
endif()
