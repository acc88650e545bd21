eaves_test(onnx USES eaves_onnx)
target_compile_definitions(onnx_test PRIVATE OPERATORS_PAGE="${PROJECT_SOURCE_DIR}/docs/operators.md")
