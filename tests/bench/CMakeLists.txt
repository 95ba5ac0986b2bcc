encke_test(bench SOURCES echo_test.cc USES encke_bench encke_rpc)
