encke_test(predictors SOURCES history_test.cc USES encke_predictors)
