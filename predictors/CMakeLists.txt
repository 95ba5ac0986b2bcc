encke_library(predictors SOURCES history.cc nominal.cc USES encke_proto)
