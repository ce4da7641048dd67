ferry_add_test(kernel_tests
  bytes_test.cpp
  cast_test.cpp
  decoders_test.cpp
  layout_case.cpp
  layout_test.cpp
  plan_test.cpp
  random_layout.cpp
  reference_cast.cpp
  sharing_test.cpp
  ../base/thread_pool_test.cpp)

if(NOT CMAKE_CROSSCOMPILING)
  ferry_require(rapidcheck "" emil-e/rapidcheck 08b5058)
  target_sources(kernel_tests PRIVATE layout_property_test.cpp no_workers_test.cpp)
  target_link_libraries(kernel_tests PRIVATE rapidcheck)
  if(CMAKE_SYSTEM_NAME STREQUAL Linux)
    target_sources(kernel_tests PRIVATE openmp_team_test.cpp)
    target_link_libraries(kernel_tests PRIVATE ${CMAKE_DL_LIBS})
  endif()
endif()

add_executable(cast_filter cast_filter.cpp)
target_include_directories(cast_filter PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cast_filter PRIVATE ferry::ferry)
ferry_enable_warnings(cast_filter)
