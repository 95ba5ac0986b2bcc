# GCC warns that the sanitizer cannot follow fences. These order memory shared between processes.
if(ENCKE_SANITIZE STREQUAL "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  add_compile_options(-Wno-tsan)
endif()

# In Lua's C++ build an error is an exception, so destructors run.
pkg_check_modules(fabric_needs REQUIRED IMPORTED_TARGET
                  libibverbs librdmacm lua5.4-c++ libedit pugixml)

encke_program(encke-fabric libexec/encke
  SOURCES core/call.cc core/handles.cc core/options.cc core/symbols.cc core/values.cc
          commands/common.cc commands/memory.cc commands/registry.cc commands/verbs/cm.cc
          commands/verbs/devices.cc commands/verbs/queues.cc commands/verbs/work_requests.cc
          interpreter/interpreter.cc interpreter/lua_values.cc
          runner/completion.cc runner/peer_link.cc runner/reports.cc runner/run.cc
          runner/script_process.cc runner/shell.cc runner/supervisor.cc main.cc
  USES encke_base encke_proto encke_sockets nlohmann_json::nlohmann_json PkgConfig::fabric_needs
       ${CMAKE_DL_LIBS})
# A second batch would parse all the headers again.
set_target_properties(encke-fabric PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
encke_optimise_lightly(encke-fabric)

find_path(DAT_HEADERS dat2/udat.h)
if(DAT_HEADERS)
  target_sources(encke-fabric PRIVATE commands/dapl/dat.cc commands/dapl/endpoints.cc
                 commands/dapl/events.cc commands/dapl/resources.cc)
  target_compile_definitions(encke-fabric PRIVATE ENCKE_HAS_DAPL)
else()
  message(NOTICE "`encke fabric` is built without uDAPL, since dat2/udat.h was not found.")
endif()

encke_shared_folder(scripts fabric)
