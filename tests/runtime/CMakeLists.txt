eaves_test(runtime USES eaves_api)
