encke_library(etcd
  SOURCES client.cc housekeeper.cc layout.cc log.cc options.cc presence.cc replica.cc
  USES encke_tuplespace)
