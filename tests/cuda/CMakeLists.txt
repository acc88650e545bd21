eaves_test(cuda USES eaves_builder eaves_cuda eaves_runtime)
