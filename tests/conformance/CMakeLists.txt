# The suite, for any program that defines ferry::conformance::subjects().
add_library(ferry_conformance OBJECT
  array_test.cpp
  block_cache_test.cpp
  buffer_test.cpp
  copy_test.cpp
  decode_test.cpp
  event_test.cpp
  failure_test.cpp
  fixture.cpp
  host_transfer_test.cpp
  indexed_test.cpp
  lifetime_test.cpp
  load_test.cpp
  memory_test.cpp
  native_test.cpp
  order_test.cpp
  paging_test.cpp
  typed_view_test.cpp)
add_library(ferry::conformance ALIAS ferry_conformance)
target_link_libraries(ferry_conformance PUBLIC ferry_test_support GTest::gtest_main)
ferry_enable_warnings(ferry_conformance)
ferry_compile_quickly(ferry_conformance)

# A component of its own, so that a plain installation needs neither the suite nor GoogleTest.
if(FERRY_INSTALL)
  add_library(ferry_conformance_archive STATIC
    $<TARGET_OBJECTS:ferry_conformance> $<TARGET_OBJECTS:ferry_test_support>)
  set_target_properties(ferry_conformance_archive PROPERTIES
    OUTPUT_NAME ferry-conformance LINKER_LANGUAGE CXX)
  configure_file(ferry-conformance.cmake.in ferry-conformance.cmake @ONLY)
  install(FILES $<TARGET_FILE:ferry_conformance_archive>
    ${CMAKE_CURRENT_BINARY_DIR}/ferry-conformance.cmake
    DESTINATION ${ferry_package_dir} COMPONENT conformance EXCLUDE_FROM_ALL)
endif()

ferry_add_test(conformance_tests subjects.cpp)
target_link_libraries(conformance_tests PRIVATE ferry::conformance ferry_test_device)
