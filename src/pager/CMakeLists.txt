target_sources(ferry PRIVATE
  backing.cpp
  cycle_predictor.cpp
  fetch_queues.cpp
  group_lists.cpp
  group_set.cpp
  group_table.cpp
  lease.cpp
  lease_queue.cpp
  ledger.cpp
  page_allocator.cpp
  pager.cpp
  policy.cpp
  residency.cpp
  spill_file.cpp
  use_rates.cpp)
