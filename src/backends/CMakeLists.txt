target_sources(ferry PRIVATE
  builtin.cpp
  cpu/cpu_backend.cpp)

add_subdirectory(cuda)
add_subdirectory(metal)
add_subdirectory(webgpu)
