target_sources(ferry PRIVATE
  atomic_save.cpp
  catalog.cpp
  checkpoint.cpp
  file_mapping.cpp
  load.cpp
  locate.cpp
  mapped_file.cpp
  name_table.cpp
  pending_saves.cpp
  save.cpp
  save_plan.cpp
  selection.cpp
  shards.cpp
  snapshot.cpp
  zero_copy.cpp)
