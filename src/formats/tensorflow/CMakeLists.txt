eaves_component(tensorflow COLD USES eaves_onnx)
