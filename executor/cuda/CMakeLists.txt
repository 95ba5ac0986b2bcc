encke_library(cuda
  SOURCES arguments.cc compiler.cc copier.cc cubin.cc device_memory.cc devices.cc driver.cc kernel.cc library.cc
          nvrtc.cc ported.cc queue.cc standard_headers.cc
  USES encke_executor PRIVATE_USES ${CMAKE_DL_LIBS})

encke_program(encke-executor-cuda libexec/encke SOURCES backend.cc USES encke_cuda)
