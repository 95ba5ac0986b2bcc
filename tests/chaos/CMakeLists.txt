encke_program(chaos-load tests SOURCES load.cc USES encke_client encke_schema)
