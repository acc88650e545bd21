find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
eaves_component(onnx COLD USES eaves_model eaves_ops)
target_include_directories(eaves_onnx SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
