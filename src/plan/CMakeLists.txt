eaves_component(plan USES eaves_ops)
