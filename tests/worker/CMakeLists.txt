encke_test(worker SOURCES devices/discovery_test.cc control/assignment_table_test.cc USES encke_worker)
