encke_library(to_opencl SOURCES to_opencl.cc USES encke_reading)
