encke_library(kernels
  SOURCES arrays.cc binding.cc build_options.cc cost.cc dtypes.cc images.cc launch.cc members.cc
          plain_dtypes.cc read.cc record_matcher.cc scalars.cc sequence.cc source.cc variant.cc
  USES encke_base encke_schema
  PRIVATE_USES encke_sandbox encke_trust)

add_subdirectory(reader)
add_subdirectory(port)
