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
  SOURCES calls.cc constants.cc expressions.cc printer.cc statements.cc swizzles.cc
          formulas.cc names.cc numeric_type.cc overloads.cc printf_format.cc support.cc to_cuda.cc
          type_printer.cc
  USES encke_port_common)
target_include_directories(encke_to_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
# Nearly all of the time to compile a file goes to Clang's headers.
set_target_properties(encke_to_cuda PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
