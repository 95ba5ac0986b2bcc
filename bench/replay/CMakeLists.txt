encke_library(replay SOURCES baselines.cc scheduler_policy.cc noise.cc scenario.cc world.cc
  USES encke_broker)
encke_program(encke-replay bench SOURCES main.cc USES encke_replay)
# The time is spent in the broker's library.
target_compile_options(encke_replay PRIVATE -O0)
target_compile_options(encke-replay PRIVATE -O0)
