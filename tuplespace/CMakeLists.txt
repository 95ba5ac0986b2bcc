find_package(SQLite3 REQUIRED)

encke_library(tuplespace
  SOURCES index.cc journal.cc matching.cc record.cc space.cc spill_file.cc stored_format.cc
          validation.cc service/reply_stream.cc service/search_budget.cc service/service.cc
          service/template_index.cc service/waiters.cc service/watches.cc sqlite/disk_reserve.cc
          sqlite/sqlite_store.cc
  USES encke_base encke_proto encke_rpc
  PRIVATE_USES SQLite::SQLite3)
