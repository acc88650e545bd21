find_package(Threads REQUIRED)
eaves_component(base USES Threads::Threads)

# fmt's implementation is compiled into this one file.
set_source_files_properties(text.cpp PROPERTIES COMPILE_DEFINITIONS FMT_HEADER_ONLY SKIP_PRECOMPILE_HEADERS ON)
