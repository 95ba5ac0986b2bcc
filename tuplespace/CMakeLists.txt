find_package(SQLite3 REQUIRED)

encke_library(tuplespace
  SOURCES service/reply_stream.cc sqlite/disk_reserve.cc index.cc journal.cc matching.cc record.cc service/search_budget.cc
          service/service.cc space.cc stored_format.cc transaction_applier.cc spill_file.cc sqlite/sqlite_store.cc
          service/template_index.cc validation.cc service/waiters.cc service/watches.cc
  USES encke_base encke_proto encke_rpc
  PRIVATE_USES SQLite::SQLite3)
