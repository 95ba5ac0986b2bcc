encke_test(kernels
  SOURCES binding_test.cc cost_test.cc cuda_test.cc dtype_test.cc hazards_test.cc host_code_test.cc
          needs_test.cc program_test.cc signature_test.cc
  USES encke_kernels encke_schema
  NEEDS encke-reader)
