eaves_test(explain USES eaves_explain eaves_cuda)
