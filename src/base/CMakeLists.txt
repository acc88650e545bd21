find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
eaves_component(base USES fmt::fmt-header-only Threads::Threads)
