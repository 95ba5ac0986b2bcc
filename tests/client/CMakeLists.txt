encke_test(client SOURCES array_test.cc request_test.cc USES encke_client)
