target_sources(ferry PRIVATE
  address_map.cpp
  device.cpp
  event.cpp
  host_access.cpp
  interval.cpp
  lease_guard.cpp
  memory.cpp
  open_device.cpp
  operation.cpp
  pin_table.cpp
  registry.cpp
  storage.cpp
  stream.cpp
  timeline.cpp
  trace_span.cpp
  tracker.cpp
  wait_graph.cpp)
target_compile_definitions(ferry PRIVATE "FERRY_SIMD_WARNING=\"${FERRY_SIMD_WARNING}\"")
