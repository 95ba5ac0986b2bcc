encke_test(transport SOURCES stores_test.cc transfer_test.cc USES encke_transport)
