encke_program(saxpy_client examples SOURCES saxpy_client.cc USES encke_client)
