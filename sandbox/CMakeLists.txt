pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)

encke_library(sandbox
  SOURCES disk_meter.cc folders.cc landlock.cc notifications.cc process_group.cc resources.cc
          sandbox.cc supervisor.cc syscall_filter.cc
  USES encke_base
  PRIVATE_USES PkgConfig::seccomp)
if(ENCKE_SANITIZE)
  target_compile_definitions(encke_sandbox PRIVATE ENCKE_SANITIZED)
endif()
