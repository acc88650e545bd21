# CUDA is loaded at run time, so only its headers are needed here.
find_path(CUDA_INCLUDE_DIR nvrtc.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
find_path(CUDA_INCLUDE_DIR nvrtc.h PATH_SUFFIXES nvidia/cu13/include) # What pip installs for a wheel's build.

file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cuh)
add_custom_command(
  OUTPUT kernel_files.cpp
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=kernel_files.cpp
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedKernels.cmake
  DEPENDS ${kernels} EmbedKernels.cmake
  COMMENT "Embedding the CUDA kernels")

eaves_component(cuda USES eaves_plan ${CMAKE_DL_LIBS})
target_sources(eaves_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)

if(CUDA_INCLUDE_DIR)
  target_include_directories(eaves_cuda SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
  target_compile_definitions(eaves_cuda PRIVATE EAVES_HAS_CUDA)
else()
  message(NOTICE "CUDA's headers were not found, so this build runs on the CPU only. Set CUDA_HOME to build for GPUs.")
  file(GLOB needs_headers driver/*.cpp)
  set_source_files_properties(${needs_headers} PROPERTIES HEADER_FILE_ONLY ON)
endif()
