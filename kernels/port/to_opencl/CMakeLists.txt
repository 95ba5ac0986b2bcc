encke_library(to_opencl
  SOURCES body.cc calls.cc casts.cc code.cc constants.cc convergence.cc effects.cc expressions.cc
          guards.cc inference.cc library.cc names.cc objects.cc operators.cc printf.cc site.cc
          statements.cc syntax.cc to_opencl.cc types.cc unit.cc
  USES encke_reading)
# Most of the time goes to parsing Clang's headers, so they are parsed once.
set_target_properties(encke_to_opencl PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
