eaves_test(plan USES eaves_plan)
