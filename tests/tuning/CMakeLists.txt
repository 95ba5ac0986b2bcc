encke_test(tuning SOURCES outputs_test.cc search_test.cc space_test.cc USES encke_tuning)
