encke_test(base SOURCES base_test.cc folder_lock_test.cc USES encke_proto)
