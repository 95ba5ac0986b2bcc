encke_test(cli SOURCES cli_test.cc USES encke_cli)
