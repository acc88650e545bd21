eaves_component(passes USES eaves_ops)
