encke_library(to_opencl
  SOURCES function_printer.cc calls.cc casts.cc code.cc constants.cc convergence.cc effects.cc expression_printer.cc
          predication.cc inference.cc builtins.cc names.cc objects.cc operators.cc printf.cc
          statements.cc syntax.cc to_opencl.cc type_printer.cc translation_unit.cc
  USES encke_port_common)
# Most of the time goes to parsing Clang's headers, so they are parsed once.
set_target_properties(encke_to_opencl PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
