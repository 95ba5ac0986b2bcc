find_package(SQLite3 REQUIRED)

encke_program(tuplespace_writer bin SOURCES sqlite/writer.cc USES encke_tuplespace)
encke_test(tuplespace
  SOURCES journal_test.cc space_test.cc spill_test.cc store_test.cc stores.cc etcd/log_test.cc
          service/service_test.cc service/session_test.cc sqlite/sqlite_store_test.cc
  USES encke_bench encke_etcd SQLite::SQLite3 absl::synchronization
  NEEDS tuplespace_writer)

# The same tests again. In one process, so that etcd starts once.
add_test(NAME Conformance.OnEtcd COMMAND tuplespace_test --gtest_filter=-Sqlite*:Etcd*)
set_tests_properties(Conformance.OnEtcd PROPERTIES ENVIRONMENT ENCKE_TEST_STORE=etcd TIMEOUT 900)
