eaves_test(passes USES eaves_passes eaves_test_support)
