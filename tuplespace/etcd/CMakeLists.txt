encke_library(etcd
  SOURCES client.cc foreign_keys.cc housekeeper.cc layout.cc lease_renewer.cc log.cc options.cc
          presence.cc replica.cc
  USES encke_tuplespace)
