# What goes into a wheel, or else under the prefix of `cmake --install`.
if(SKBUILD)
  set_target_properties(eaves_python PROPERTIES INSTALL_RPATH $ORIGIN)
  install(TARGETS eaves_python eaves_shared DESTINATION eaves)
  install(TARGETS eaves_cli DESTINATION ${SKBUILD_SCRIPTS_DIR})
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_target_properties(eaves_shared PROPERTIES EXPORT_NAME eaves)
set_target_properties(eaves_c PROPERTIES EXPORT_NAME c INSTALL_RPATH $ORIGIN)
install(TARGETS eaves_shared eaves_c eaves_cli EXPORT eaves INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
set_target_properties(eaves_cli PROPERTIES EXPORT_NAME command)
install(DIRECTORY include/eaves TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/eaves)
write_basic_package_version_file(eavesConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT eaves FILE eavesConfig.cmake NAMESPACE eaves:: DESTINATION ${package})
install(FILES ${PROJECT_BINARY_DIR}/eavesConfigVersion.cmake DESTINATION ${package})

# The paths are relative to the file, so that the prefix may be chosen when installing, or moved later.
file(RELATIVE_PATH headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
function(eaves_pkg_config name libraries description)
  configure_file(cmake/eaves.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
eaves_pkg_config(eaves "-leaves -leaves_c" "An inference compiler and runtime")
eaves_pkg_config(eaves-c "-leaves_c" "The C API of eaves alone, whose ABI is stable")

file(CONFIGURE OUTPUT completion.bash CONTENT "source <(eaves completion bash)\n")
install(FILES ${PROJECT_BINARY_DIR}/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME eaves)
