encke_test(predictors SOURCES model_set_test.cc record_test.cc trace_test.cc USES encke_predictors)
