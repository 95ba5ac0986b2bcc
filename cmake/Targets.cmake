# Helpers that give every folder the same kind of target.

function(_encke_common target)
  target_compile_options(${target} PRIVATE ${ENCKE_WARNINGS})
endfunction()

# Lets the users of `target` include the current folder by its path from the root. The root itself
# is on no include path, so including a folder that a target does not link fails to build.
function(_encke_expose_folder target scope)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REPLACE "/" "-" view ${folder})
  set(view ${PROJECT_BINARY_DIR}/views/${view})
  get_filename_component(parent ${view}/${folder} DIRECTORY)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${view}/${folder} SYMBOLIC)
  target_include_directories(${target} ${scope} ${view})
endfunction()

# encke_library(NAME SOURCES ... USES ... PRIVATE_USES ...) makes the target encke_NAME.
function(encke_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;PRIVATE_USES" ${ARGN})
  add_library(encke_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(encke_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_PRIVATE_USES})
  _encke_common(encke_${name})
  _encke_expose_folder(encke_${name} PUBLIC)
endfunction()

# encke_replaceable(NAME FILES...) keeps these files of a library apart from its others in a unity
# build. The simulation defines their functions itself, and so the linker leaves them out.
function(encke_replaceable name)
  get_target_property(sources encke_${name} SOURCES)
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP kept)
  set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP replaceable)
  set_target_properties(encke_${name} PROPERTIES UNITY_BUILD_MODE GROUP)
endfunction()

# encke_program(NAME FOLDER SOURCES ... USES ...) builds FOLDER/NAME, laid out as it is installed.
function(encke_program name folder)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_USES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${folder})
  _encke_common(${name})
  _encke_expose_folder(${name} PRIVATE)
endfunction()

# encke_shared_folder(FOLDER NAME) has programs find FOLDER as share/encke/NAME, built or installed.
function(encke_shared_folder folder name)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/encke)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/share/encke/${name}
       SYMBOLIC)
  install(DIRECTORY ${folder}/ DESTINATION share/encke/${name} COMPONENT runtime)
endfunction()

# For targets whose own speed does not matter: they compile in two thirds of the time.
function(encke_optimise_lightly)
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
  endforeach()
endfunction()

# encke_test(NAME SOURCES ... USES ... NEEDS programs...) builds bin/NAME_test from GoogleTest cases.
function(encke_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;NEEDS" ${ARGN})
  encke_program(${name}_test bin SOURCES ${ARG_SOURCES} USES ${ARG_USES} encke_test_support)
  # Tests are quicker to compile than to optimise.
  target_compile_options(${name}_test PRIVATE -O0)
  # `./dev sanitize` brings its own programs, some of them built without a sanitizer.
  if(ARG_NEEDS AND NOT ENCKE_SANITIZE)
    add_dependencies(${name}_test ${ARG_NEEDS})
  endif()
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES
                       PROPERTIES TIMEOUT 300)
endfunction()
