find_package(Eigen3 REQUIRED NO_MODULE)

# A library of its own, so that clients and workers need not link the search.
encke_library(tuning_space SOURCES expression.cc outputs.cc space.cc USES encke_base encke_schema)

encke_library(tuning SOURCES search.cc tables.cc
  USES encke_tuning_space absl::flat_hash_map PRIVATE_USES encke_predictors Eigen3::Eigen)
