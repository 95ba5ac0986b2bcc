encke_library(port_common SOURCES common/bound_extras.cc common/diagnostics.cc
                                  common/initial_bytes.cc USES encke_reading)
add_subdirectory(to_cuda)
add_subdirectory(to_opencl)

encke_library(port SOURCES compiled_kernel.cc module.cc port.cc USES encke_hazards encke_to_cuda encke_to_opencl)
