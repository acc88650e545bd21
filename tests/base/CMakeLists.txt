eaves_test(base USES eaves_base)
