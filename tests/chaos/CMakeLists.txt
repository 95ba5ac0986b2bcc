encke_program(chaos-load tests SOURCES load.cc USES encke_client encke_schema)
encke_program(context-loop tests SOURCES context_loop.cc USES encke_client)
