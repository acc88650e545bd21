find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
eaves_component(formats COLD USES eaves_model eaves_ops)
target_include_directories(eaves_formats SYSTEM PUBLIC ${PROTOZERO_INCLUDE_DIR})
