set(ENCKE_LLVM /usr/lib/llvm-19 CACHE PATH "Where Clang 19's headers and libraries are")
option(ENCKE_STATIC_LLVM "Link into the reader the parts of Clang that it uses" OFF)
if(ENCKE_STATIC_LLVM)
  file(GLOB archives ${ENCKE_LLVM}/lib/libclang[A-Z]*.a ${ENCKE_LLVM}/lib/libLLVM[A-Z]*.a)
  set(clang -Wl,--gc-sections,--start-group ${archives} -Wl,--end-group -l:libz.so.1 -l:libzstd.so.1)
else()
  find_library(ENCKE_LIBCLANG clang-cpp PATHS ${ENCKE_LLVM}/lib NO_DEFAULT_PATH REQUIRED)
  find_library(ENCKE_LIBLLVM LLVM PATHS ${ENCKE_LLVM}/lib NO_DEFAULT_PATH REQUIRED)
  set(clang ${ENCKE_LIBCLANG} ${ENCKE_LIBLLVM})
endif()
file(GLOB clang_headers ${ENCKE_LLVM}/lib/clang/*/include)
find_file(ENCKE_OPENCL_BASE opencl-c-base.h PATHS ${clang_headers} NO_DEFAULT_PATH REQUIRED)

# The headers are part of the program, so that it opens no file.
set(BUILTIN_HEADERS "")
file(GLOB prelude CONFIGURE_DEPENDS prelude/*)
file(GLOB cuda_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/cuda/include/encke/*)
foreach(header ${ENCKE_OPENCL_BASE} ${prelude} ${cuda_headers})
  get_filename_component(name ${header} NAME)
  if(header IN_LIST cuda_headers)
    set(name encke/${name})
  endif()
  file(READ ${header} text)
  string(APPEND BUILTIN_HEADERS "{\"${name}\", R\"header(${text})header\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
endforeach()
file(CONFIGURE OUTPUT generated/builtin_headers.inc CONTENT "@BUILTIN_HEADERS@" @ONLY)

encke_library(reading
  SOURCES ast.cc device_macros.cc element_type.cc entry.cc feature_guards.cc flatten.cc group_use.cc
          images.cc mangling.cc needs.cc options.cc parse.cc program_interface.cc reach.cc reader.cc scan.cc
          signature.cc writes.cc cost/built_ins.cc cost/quantity.cc cost/state.cc cost/tally.cc
          cost/trip_count.cc cost/values.cc cost/walker.cc host/declarations.cc host/device_code.cc
          host/eraser.cc host/headers.cc host/nvcc_environment.cc host/outline.cc host/selection.cc
          host/tokens.cc
  USES encke_kernels ${clang})
target_include_directories(encke_reading SYSTEM PUBLIC ${ENCKE_LLVM}/include
                           PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(encke_reading PRIVATE CL_TARGET_OPENCL_VERSION=120)
# The time is spent in Clang's library, so optimising gains nothing. Its inline allocator poisons
# memory under a sanitizer, which the library, built without one, never clears.
target_compile_options(encke_reading PUBLIC -O0 -fno-sanitize=all)

add_subdirectory(hazards)

encke_program(encke-reader libexec/encke SOURCES arc4random.cc main.cc USES encke_port encke_sandbox)
