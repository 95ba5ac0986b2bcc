# Its fences order memory that is shared with other processes, which the sanitizer cannot follow.
if(ENCKE_SANITIZE STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-tsan)
endif()

# In Lua's C++ build an error is an exception, so destructors run.
pkg_check_modules(fabric_needs REQUIRED IMPORTED_TARGET
                  libibverbs librdmacm lua5.4-c++ libedit pugixml)

encke_program(encke-fabric libexec/encke
  SOURCES call.cc commands.cc handles.cc symbols.cc values.cc
          cm_commands.cc memory_commands.cc verbs_devices.cc verbs_queues.cc verbs_work.cc
          interpreter.cc lua_values.cc subject.cc supervisor.cc peer_link.cc
          completion.cc main.cc options.cc reports.cc run.cc shell.cc
  USES encke_base encke_proto encke_sockets nlohmann_json::nlohmann_json PkgConfig::fabric_needs
       ${CMAKE_DL_LIBS})
# A second batch would parse all the headers again.
set_target_properties(encke-fabric PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
encke_optimise_lightly(encke-fabric)

find_path(DAT_HEADERS dat2/udat.h)
if(DAT_HEADERS)
  target_sources(encke-fabric PRIVATE dat.cc dat_endpoints.cc dat_events.cc dat_resources.cc)
  target_compile_definitions(encke-fabric PRIVATE ENCKE_HAS_DAPL)
else()
  message(NOTICE "`encke fabric` is built without uDAPL, since dat2/udat.h was not found.")
endif()

encke_shared_folder(scripts fabric)
