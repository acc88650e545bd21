eaves_component(ops USES eaves_ir)

# The loops that fold weights and run the reference need vectorising and unrolling.
set_source_files_properties(host/float_map.cpp host/machine.cpp host/product.cpp host/strided.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<AND:$<CONFIG:Release>,$<NOT:$<BOOL:${EAVES_FUZZ}>>>:-O3>)
