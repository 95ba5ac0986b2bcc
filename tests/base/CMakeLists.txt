encke_test(base SOURCES base_test.cc USES encke_proto)
