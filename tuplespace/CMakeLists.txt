find_package(SQLite3 REQUIRED)

encke_library(tuplespace
  SOURCES caller.cc disk_reserve.cc index.cc journal.cc matching.cc record.cc search_budget.cc
          service.cc space.cc space_storage.cc space_transaction.cc spill_file.cc sqlite_store.cc
          template_index.cc validation.cc waiters.cc watches.cc
  USES encke_base encke_proto encke_rpc
  PRIVATE_USES SQLite::SQLite3)
