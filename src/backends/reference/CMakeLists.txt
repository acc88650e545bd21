eaves_component(reference USES eaves_plan)
