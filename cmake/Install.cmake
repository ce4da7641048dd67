include(CMakePackageConfigHelpers)

set(ferry_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ferry)

install(TARGETS ferry EXPORT ferry-targets)
install(DIRECTORY include/ferry TYPE INCLUDE)
install(FILES LICENSE THIRD_PARTY_LICENSES TYPE DOC)
install(EXPORT ferry-targets NAMESPACE ferry:: DESTINATION ${ferry_package_dir})

# A program written against one release works with every later one.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/ferry-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES cmake/ferry-config.cmake ${PROJECT_BINARY_DIR}/ferry-config-version.cmake
  DESTINATION ${ferry_package_dir})

# Its paths are relative, so the installation can be moved.
file(RELATIVE_PATH ferry_pc_to_headers
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(ferry_pc_libraries ${CMAKE_DL_LIBS} pthread)
list(JOIN ferry_pc_libraries " -l" ferry_pc_libraries)
configure_file(cmake/ferry.pc.in ferry.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ferry.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(FERRY_BUILD_CLI)
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH ferry_to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
    set_target_properties(ferry_cli PROPERTIES
      INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${ferry_to_libraries}")
  endif()
  install(TARGETS ferry_cli)
endif()
