find_package(SQLite3 REQUIRED)

encke_program(tuplespace_writer bin SOURCES writer.cc USES encke_tuplespace)
encke_test(tuplespace
  SOURCES service_test.cc session_test.cc space_test.cc store_test.cc
  USES encke_tuplespace SQLite::SQLite3 absl::synchronization
  NEEDS tuplespace_writer)
