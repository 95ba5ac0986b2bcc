encke_library(to_opencl
  SOURCES builtins.cc calls.cc casts.cc code.cc collectives.cc constant_loop.cc constants.cc
          convergence.cc duplicate_threads.cc effects.cc expression_printer.cc extra_parameters.cc
          function_printer.cc hoisting.cc inference.cc kernel_parameters.cc lane_exchanges.cc
          launch_variables.cc names.cc objects.cc operators.cc predication.cc printf.cc syntax.cc
          thread_loops.cc to_opencl.cc translation_unit.cc type_printer.cc
  USES encke_port_common)
# Most of the time goes to parsing Clang's headers, so they are parsed once.
set_target_properties(encke_to_opencl PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
