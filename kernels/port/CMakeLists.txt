encke_library(port_common SOURCES common/diagnostics.cc USES encke_reading)
add_subdirectory(to_cuda)
add_subdirectory(to_opencl)

encke_library(port SOURCES port.cc USES encke_hazards encke_to_cuda encke_to_opencl)
