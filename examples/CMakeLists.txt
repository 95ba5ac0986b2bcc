encke_program(saxpy_client examples SOURCES saxpy_client.cc USES encke_client)
encke_program(saxpy_context examples SOURCES saxpy_context.cc USES encke_client)
