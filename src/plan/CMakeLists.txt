eaves_component(plan USES eaves_ops ${CMAKE_DL_LIBS})

# NVTX is all in its headers, which come with CUDA's.
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include)
if(NVTX_INCLUDE_DIR)
  set_source_files_properties(profiler.cpp PROPERTIES
    COMPILE_DEFINITIONS EAVES_HAS_NVTX COMPILE_OPTIONS "-isystem;${NVTX_INCLUDE_DIR}")
endif()
