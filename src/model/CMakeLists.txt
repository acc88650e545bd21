eaves_component(model COLD USES eaves_base)
