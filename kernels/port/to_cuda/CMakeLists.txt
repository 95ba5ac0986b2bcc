# The support code is part of the program, so that it opens no file.
set(SUPPORT "")
file(GLOB support CONFIGURE_DEPENDS support/*.cuh)
foreach(file ${support})
  file(READ ${file} text)
  string(APPEND SUPPORT "R\"support(${text})support\",\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
endforeach()
file(CONFIGURE OUTPUT generated/cuda_support.inc CONTENT "@SUPPORT@" @ONLY)

encke_library(to_cuda
  SOURCES calls.cc printer.cc expressions.cc initialisers.cc literals.cc names.cc
          statements.cc swizzles.cc to_cuda.cc type_printer.cc
          build_options.cc formulas.cc overloads.cc printf_format.cc numeric_type.cc support.cc
  USES encke_port_common)
target_include_directories(encke_to_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
# Nearly all of the time to compile a file goes to Clang's headers.
set_target_properties(encke_to_cuda PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
