encke_library(to_cuda SOURCES to_cuda.cc USES encke_reading)
