# A library of its own, so that clients can check their launches without linking the sandbox.
encke_library(binding
  SOURCES arrays.cc binding.cc cost.cc dtypes.cc images.cc launch.cc members.cc plain_dtypes.cc
          record_matcher.cc scalars.cc sequence.cc variant.cc
  USES encke_base encke_schema)

encke_library(kernels
  SOURCES build_options.cc read.cc source.cc
  USES encke_binding
  PRIVATE_USES encke_sandbox encke_trust)

add_subdirectory(reader)
add_subdirectory(port)
