pkg_check_modules(rdma REQUIRED IMPORTED_TARGET libibverbs librdmacm)

# A library of its own, so that the fabric tester need not load gRPC.
encke_library(sockets SOURCES rails/interfaces.cc rails/sockets.cc USES encke_base encke_proto
  PRIVATE_USES encke_address)

encke_library(transport
  SOURCES block_checksum_cache.cc checksum.cc command_listener.cc extent.cc frame_socket.cc paths.cc peer.cc
          port_router.cc relay.cc relay_listener.cc server.cc
          server_session.cc transfer_client.cc
          check/samples.cc check/trials.cc
          engine/chunk_workers.cc engine/dialer.cc engine/multipath_session.cc engine/poller.cc
          engine/receiver.cc engine/requester.cc engine/responder.cc engine/sender.cc
          rails/local_sockets.cc rails/shared_memory_rail.cc rails/stream_link.cc rails/tcp_rail.cc
          rails/tls.cc
          rails/rdma/link_cipher.cc rails/rdma/queue_pair.cc rails/rdma/rdma_device.cc
          rails/rdma/rdma_link.cc rails/rdma/rdma_rail.cc rails/rdma/rdma_route.cc
          rails/rdma/rdma_ports.cc rails/rdma/registration.cc
  USES encke_address encke_base encke_proto encke_sockets encke_trust
  PRIVATE_USES encke_rpc PkgConfig::openssl PkgConfig::rdma)
