eaves_component(onnx COLD USES eaves_formats)
