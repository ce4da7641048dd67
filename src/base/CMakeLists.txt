target_sources(ferry PRIVATE
  backend.cpp
  buffer_handle.cpp
  byte_set.cpp
  descriptor.cpp
  dtype.cpp
  environment.cpp
  error.cpp
  exit_gate.cpp
  file_lock.cpp
  layout.cpp
  pages.cpp
  parking.cpp
  parse.cpp
  process.cpp
  shape.cpp
  system.cpp
  text.cpp
  thread_pool.cpp
  threads.cpp
  trace.cpp
  values.cpp)
target_compile_definitions(ferry PRIVATE FERRY_VERSION="${PROJECT_VERSION}")
