-- Scripts get their globals from the tester: its commands, the names of handles, and prelude.lua's.
std = "lua54"
max_line_length = 100
ignore = {"113/ibv_.*", "113/rdma_.*", "113/dat_.*", "113/%l+%d"}
globals = {
  "NULL", "KiB", "MiB", "settings", "now", "timed", "record", "check", "skip", "departure",
  "case", "before_case", "sweep", "barrier", "exchange", "help", "print", "io.write",
}
read_globals = {
  "role", "buffer", "free_buffer", "fill", "verify", "watch_last_byte", "checksum", "peek", "poke",
}
