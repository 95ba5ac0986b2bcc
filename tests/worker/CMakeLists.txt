encke_test(worker SOURCES discovery_test.cc holdings_test.cc USES encke_worker)
