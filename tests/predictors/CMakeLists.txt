encke_test(predictors SOURCES knowledge_test.cc record_test.cc trace_test.cc USES encke_predictors)
