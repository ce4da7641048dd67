add_executable(public_names
  public_names.cpp
  public_names_allocators.cpp
  public_names_backend.cpp
  public_names_blocks.cpp
  public_names_conversions.cpp
  public_names_encodings.cpp
  public_names_files.cpp
  public_names_libraries.cpp
  public_names_models.cpp
  public_names_policies.cpp
  public_names_simd.cpp
  public_names_small_copies.cpp
  public_names_sources.cpp
  public_names_typed_views.cpp
  public_names_urls.cpp
  public_names_values.cpp)
target_link_libraries(public_names PRIVATE ferry::ferry)
target_compile_options(public_names PRIVATE -O0)
ferry_enable_warnings(public_names)
add_test(NAME PublicNames COMMAND public_names)

# Listing the devices would otherwise start every GPU's driver.
set_tests_properties(PublicNames PROPERTIES
  ENVIRONMENT "FERRY_DEVICE=cpu;CUDA_VISIBLE_DEVICES=;FERRY_WGPU_LIBRARY=absent"
  ENVIRONMENT_MODIFICATION FERRY_TRACE=unset:)
