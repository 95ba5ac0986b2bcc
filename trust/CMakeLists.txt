encke_library(trust
  SOURCES authority.cc certificates.cc crypto.cc grants.cc tokens.cc
  USES encke_base encke_schema
  PRIVATE_USES PkgConfig::openssl)
