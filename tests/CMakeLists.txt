include(GoogleTest)

# Adds a GoogleTest program that may include the library's private headers.
function(ferry_add_test name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${name} PRIVATE ferry::ferry GTest::gmock GTest::gtest_main)
  ferry_enable_warnings(${name})
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
endfunction()

# For test code that only calls the library: optimising it would take longer than running it.
function(ferry_compile_quickly target)
  target_compile_options(${target} PRIVATE -O0)
endfunction()

# Stands in for tests that cannot be built. In CI, nothing may be missing.
function(ferry_skip_tests name lacking)
  if("$ENV{CI}" STREQUAL "true")
    message(FATAL_ERROR "The ${name} tests need ${lacking}")
  endif()
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "skipped: these tests need ${lacking}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION skipped)
endfunction()

add_subdirectory(support)
add_subdirectory(test_device)
add_subdirectory(conformance)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/custom_device custom_device)
ferry_enable_warnings(disk_device)
add_subdirectory(kernels)
add_subdirectory(cuda_sim)
add_subdirectory(backends/cuda)
add_subdirectory(metal_double)
add_subdirectory(backends/metal)
add_subdirectory(backends/webgpu)
add_subdirectory(backends/matrix)
add_subdirectory(remote)
add_subdirectory(stress)
add_subdirectory(fuzz)
add_subdirectory(project)

ferry_add_test(unit_tests
  base/layout_test.cpp
  base/parse_test.cpp
  base/range_map_test.cpp
  base/recycler_test.cpp
  base/system_test.cpp
  base/values_test.cpp
  checkpoint/gguf_test.cpp
  checkpoint/header_test.cpp
  checkpoint/mapped_file_test.cpp
  checkpoint/open_test.cpp
  checkpoint/options_test.cpp
  checkpoint/read_test.cpp
  checkpoint/save_async_test.cpp
  checkpoint/save_test.cpp
  checkpoint/shards_test.cpp
  checkpoint/source_test.cpp
  checkpoint/system_calls.cpp
  checkpoint/zero_copy_test.cpp
  memory/allocator_test.cpp
  memory/pool_test.cpp
  pager/block_cache_test.cpp
  pager/cycle_predictor_test.cpp
  pager/deferring_mutex_test.cpp
  pager/pager_test.cpp
  pager/policy_test.cpp
  pager/sharing_test.cpp
  runtime/device_test.cpp
  runtime/operation_test.cpp
  runtime/process_test.cpp
  runtime/scale_test.cpp
  runtime/tracker_test.cpp
  transfer/pending_test.cpp
  transfer/staging_test.cpp
  transfer/view_test.cpp)
target_link_libraries(unit_tests PRIVATE ferry_test_support ferry_test_device)
ferry_compile_quickly(unit_tests)

add_executable(stream_layers ${PROJECT_SOURCE_DIR}/examples/stream_layers.cpp)
target_link_libraries(stream_layers PRIVATE ferry::ferry)
ferry_compile_quickly(stream_layers)
ferry_enable_warnings(stream_layers)
add_test(NAME Examples.stream_layers COMMAND stream_layers)
