target_sources(ferry PRIVATE
  pool.cpp
  slab_source.cpp
  transfer_charge.cpp)
