eaves_test(expr USES eaves_ir)
