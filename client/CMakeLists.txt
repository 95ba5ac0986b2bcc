encke_library(client
  SOURCES array.cc client.cc courier.cc delivery.cc engine.cc job.cc link.cc npy.cc plan.cc
          request.cc sources.cc
  USES encke_base encke_proto encke_transport
  PRIVATE_USES encke_rpc)
