encke_program(encke-bench-scale bench
  SOURCES decisions.cc footprint.cc main.cc
  USES encke_bench encke_broker)
