eaves_test(api USES eaves_api eaves_test_support)
