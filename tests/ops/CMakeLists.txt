eaves_test(ops USES eaves_test_support)
