encke_library(hazards SOURCES barriers.cc hazards.cc percent_signs.cc USES encke_reading encke_schema)
