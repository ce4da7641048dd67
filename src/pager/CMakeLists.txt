target_sources(ferry PRIVATE
  backing.cpp
  cycle_predictor.cpp
  group_table.cpp
  lease.cpp
  ledger.cpp
  page_allocator.cpp
  pager.cpp
  residency.cpp
  spill_file.cpp)
