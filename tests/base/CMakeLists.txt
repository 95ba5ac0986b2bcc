encke_test(base SOURCES base_test.cc folder_lock_test.cc host_test.cc thread_pool_test.cc USES encke_proto)
