encke_test(transport SOURCES stores_test.cc transfer_test.cc USES encke_transport)
encke_test(shelf SOURCES shelf_test.cc USES encke_transport)
