find_package(Eigen3 REQUIRED NO_MODULE)
find_library(ENCKE_LIBCSV csv REQUIRED)

encke_library(predictors
  SOURCES builds.cc csv.cc curve.cc fit.cc interval.cc kernel_model.cc cross_device.cc model_set.cc
          scaling_model.cc device_spec.cc record.cc residuals.cc scaling_search.cc shifts.cc size.cc trace.cc
  USES encke_base encke_schema absl::flat_hash_map absl::node_hash_map
  PRIVATE_USES Eigen3::Eigen ${ENCKE_LIBCSV} absl::cleanup)
