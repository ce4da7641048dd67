add_executable(ferry_cli
  bench.cpp
  cast_warnings.cpp
  command_line.cpp
  convert.cpp
  demo.cpp
  devices.cpp
  diff.cpp
  inspect.cpp
  layers.cpp
  load.cpp
  main.cpp
  measure.cpp
  names.cpp
  page.cpp
  progress.cpp
  report.cpp
  signals.cpp
  verify.cpp)
set_target_properties(ferry_cli PROPERTIES
  OUTPUT_NAME ferry RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(FERRY_XXHASH_INCLUDE_DIR)
  target_include_directories(ferry_cli SYSTEM PRIVATE ${FERRY_XXHASH_INCLUDE_DIR})
  target_compile_definitions(ferry_cli PRIVATE FERRY_HAS_XXHASH)
endif()
target_link_libraries(ferry_cli PRIVATE
  ferry::ferry fmt::fmt-header-only nlohmann_json::nlohmann_json Threads::Threads)
# Apart from the checksums, the library does the work. Optimising the rest fully would double the
# command's build time.
target_compile_options(ferry_cli PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(verify.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
ferry_enable_warnings(ferry_cli)
