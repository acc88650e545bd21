eaves_component(builder USES eaves_passes eaves_plan)
