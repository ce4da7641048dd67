target_sources(ferry PRIVATE
  atomic_save.cpp
  catalog.cpp
  checkpoint.cpp
  load.cpp
  locate.cpp
  name_table.cpp
  pending_saves.cpp
  save.cpp
  save_plan.cpp
  selection.cpp
  snapshot.cpp
  zero_copy.cpp)
