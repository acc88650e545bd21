# Where the libraries that eaves is built from are found: in the system, or in a folder of their own.
set(EAVES_LIBRARIES "" CACHE PATH "A folder that scripts/unpack-libraries has filled, to use before the system's")

# pip cannot install system packages, so a wheel's build unpacks them for itself if one is missing.
if(SKBUILD AND NOT EAVES_LIBRARIES)
  foreach(header CLI/App.hpp flatbuffers/flatbuffers.h fmt/core.h hwy/highway.h jpeglib.h nlohmann/json.hpp png.h
                 protozero/pbf_reader.hpp xxhash.h zlib.h)
    unset(found)
    find_file(found ${header} NO_CACHE)
    if(NOT found)
      list(APPEND missing ${header})
    endif()
  endforeach()
  find_program(flatc flatc NO_CACHE)
  find_program(dpkg dpkg NO_CACHE)
  if(dpkg AND (missing OR NOT flatc))
    set(EAVES_LIBRARIES ${PROJECT_BINARY_DIR}/libraries)
    execute_process(COMMAND ${dpkg} --print-architecture OUTPUT_VARIABLE architecture OUTPUT_STRIP_TRAILING_WHITESPACE)
    execute_process(COMMAND ${PROJECT_SOURCE_DIR}/scripts/unpack-libraries ${architecture} ${EAVES_LIBRARIES}
                    COMMAND_ERROR_IS_FATAL ANY)
  elseif(missing)
    message(FATAL_ERROR "These headers are missing: ${missing}. Install this system's equivalents of the Makefile's "
                        "PACKAGES.")
  endif()
endif()

if(EAVES_LIBRARIES)
  set(CMAKE_LIBRARY_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  list(PREPEND CMAKE_PREFIX_PATH ${EAVES_LIBRARIES}/usr)
  include_directories(SYSTEM ${EAVES_LIBRARIES}/usr/include ${EAVES_LIBRARIES}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
endif()
