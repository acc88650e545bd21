eaves_component(ir USES eaves_base)
