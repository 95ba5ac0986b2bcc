encke_library(kernels
  SOURCES arrays.cc binding.cc launch.cc read.cc scalars.cc source.cc
  USES encke_base encke_proto)

add_subdirectory(reader)
