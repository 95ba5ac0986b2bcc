pkg_check_modules(rdma REQUIRED IMPORTED_TARGET libibverbs librdmacm)

# Apart, so that the fabric tester need not load gRPC.
encke_library(sockets SOURCES sockets.cc USES encke_base encke_proto PRIVATE_USES encke_address)

encke_library(transport
  SOURCES buffer_file.cc checksum.cc disk_store.cc memory_store.cc pool.cc samples.cc shelf.cc
          vault.cc
          caller.cc dialer.cc receiver.cc responder.cc sender.cc session.cc
          courier.cc paths.cc peer.cc poller.cc server.cc trials.cc visit.cc
          shared_memory_rail.cc stream_link.cc tcp_rail.cc tls.cc
          link_cipher.cc queue_pair.cc rdma_device.cc rdma_link.cc rdma_rail.cc rdma_route.cc
          registration.cc
  USES encke_base encke_proto encke_sockets encke_trust
  PRIVATE_USES encke_rpc PkgConfig::openssl PkgConfig::rdma)
