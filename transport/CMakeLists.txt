encke_library(transport
  SOURCES checksum.cc disk_store.cc memory_store.cc peer.cc pool.cc rails.cc requests.cc server.cc
          sockets.cc transfer.cc
  USES encke_base encke_proto
  PRIVATE_USES encke_rpc)
target_sources(encke_transport PRIVATE courier.cc shelf.cc)
