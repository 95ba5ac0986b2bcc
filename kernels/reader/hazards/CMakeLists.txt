encke_library(hazards SOURCES barriers.cc hazards.cc loop_entries.cc percent_signs.cc
  USES encke_reading encke_schema)
