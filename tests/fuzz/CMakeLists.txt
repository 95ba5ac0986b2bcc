# libFuzzer needs Clang, so the parsers are compiled again by it, with its sanitizers. What they
# call comes from the ordinary libraries, which a sanitizer of GCC's would make unfit for that.
find_program(ENCKE_CLANG clang++-19)
if(ENCKE_SANITIZE OR NOT ENCKE_CLANG)
  add_test(NAME Fuzz COMMAND echo "Skipped: the fuzzers need clang++-19, and a preset without sanitizers")
  set_tests_properties(Fuzz PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()

# Only so that the linters see the source.
add_library(encke_fuzz_targets OBJECT EXCLUDE_FROM_ALL commands.cc targets.cc)
_encke_expose_folder(encke_fuzz_targets PRIVATE)
set(parsers encke_broker encke_cli encke_client encke_kernels encke_transport encke_tuplespace
    encke_executor encke_trust encke_worker)
target_link_libraries(encke_fuzz_targets PRIVATE ${parsers})
if(ENCKE_SANITIZE OR NOT ENCKE_CLANG)
  return()
endif()

# With cli/output/table.cc here, the linker needs nothing from the large unit of encke_cli.
set(sources tests/fuzz/targets.cc base/numpy_types.cc base/units.cc broker/placement/selector_expression.cc
    cli/input/tuple_text.cc cli/output/table.cc
    client/npy.cc kernels/arrays.cc kernels/binding.cc kernels/build_options.cc
    kernels/images.cc kernels/scalars.cc transport/engine/receiver.cc transport/engine/responder.cc
    transport/engine/sender.cc transport/engine/multipath_session.cc transport/rails/stream_link.cc transport/rails/tcp_rail.cc
    tests/fuzz/commands.cc executor/command_runner.cc executor/context_memory.cc executor/queued_call.cc
    executor/schedule.cc executor/staging.cc transport/frame_socket.cc worker/contexts/slicer.cc
    trust/tokens.cc tuplespace/matching.cc tuplespace/validation.cc)
list(TRANSFORM sources PREPEND "#include \"")
list(JOIN sources "\"\n" includes)
file(CONFIGURE OUTPUT unit.cc CONTENT "${includes}\"\n")
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
add_custom_command(
  OUTPUT unit.o
  COMMAND ${ENCKE_CLANG} -std=c++20 -gline-tables-only -DNDEBUG -D_GLIBCXX_ASSERTIONS ${sanitizers}
          -I ${PROJECT_SOURCE_DIR} -isystem ${PROJECT_BINARY_DIR}/proto -MD -MF unit.d -c unit.cc -o unit.o
  DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/unit.cc encke_proto
  DEPFILE unit.d)
add_executable(encke-fuzz unit.o)
target_link_libraries(encke-fuzz PRIVATE ${parsers})
# The libraries have the same functions, and the first definition is the one that counts.
target_link_options(encke-fuzz PRIVATE ${sanitizers} LINKER:--allow-multiple-definition)
set_target_properties(encke-fuzz PROPERTIES
  LINKER_LANGUAGE CXX
  CXX_LINKER_LAUNCHER "${CMAKE_CURRENT_SOURCE_DIR}/link-with;${ENCKE_CLANG}"
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

foreach(target arguments commands frames npy options selectors templates tokens)
  add_test(NAME Fuzz.${target}
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run $<TARGET_FILE:encke-fuzz> ${target} -seed=1 -runs=10000)
endforeach()
