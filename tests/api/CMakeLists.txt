eaves_test(api USES eaves_api)
