pkg_check_modules(web_needs REQUIRED IMPORTED_TARGET cpp-httplib prometheus-cpp-core)

encke_library(web
  SOURCES metrics.cc site.cc
  USES encke_base encke_rpc encke_schema encke_trust
  PRIVATE_USES PkgConfig::openssl PkgConfig::web_needs)
encke_optimise_lightly(encke_web)

encke_shared_folder(page page)
