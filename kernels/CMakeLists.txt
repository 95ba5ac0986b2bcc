encke_library(kernels
  SOURCES source.cc
  USES encke_base encke_proto)
