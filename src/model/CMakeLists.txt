eaves_component(model USES eaves_base)
