eaves_component(passes COLD USES eaves_ops)
