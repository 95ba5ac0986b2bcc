encke_test(predictors
  SOURCES cross_device_test.cc curve_test.cc model_set_test.cc record_test.cc refit_test.cc
          residuals_test.cc trace_test.cc
  USES encke_predictors)
