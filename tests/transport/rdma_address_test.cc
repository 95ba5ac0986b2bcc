// Address vectors for fabrics that Soft-RoCE cannot imitate.
#include "tests/support/support.h"
#include "transport/rails/rdma/rdma_route.h"

namespace encke::transport {
namespace {

using Offer = v1::DataFrame::Offer;

TEST(RdmaAddress, HasAGlobalHeaderWhereverOneIsNeeded) {
  ibv_sa_path_rec local{};
  local.sl = 3;
  const ibv_port_attr infiniband{.link_layer = IBV_LINK_LAYER_INFINIBAND};
  EXPECT_EQ(AddressOf(local, infiniband).is_global, 0);
  EXPECT_EQ(AddressOf(local, infiniband).sl, 3);
  EXPECT_EQ(AddressOf(local, {.link_layer = IBV_LINK_LAYER_ETHERNET}).is_global, 1);

  ibv_port_attr virtual_function = infiniband;
  virtual_function.flags = IBV_QPF_GRH_REQUIRED;
  EXPECT_EQ(AddressOf(local, virtual_function).is_global, 1);
  EXPECT_EQ(AddressOf(local, virtual_function).grh.hop_limit, 1);

  ibv_sa_path_rec routed = local;
  routed.hop_limit = 64;
  EXPECT_EQ(AddressOf(routed, infiniband).is_global, 1);

  const auto other = testing::Proto<Offer>("needs_grh: true");
  EXPECT_EQ(AgreedAddress(AddressOf(local, infiniband), other, other).is_global, 1);
}

TEST(RdmaAddress, TheNodesMarkingReplacesTheRoutesEvenIfItIsZero) {
  const ibv_ah_attr routed{.grh = {.traffic_class = 8}, .sl = 2};
  EXPECT_EQ(AgreedAddress(routed, {}, {}).grh.traffic_class, 8);
  const ibv_ah_attr marked =
      AgreedAddress(routed, {}, testing::Proto<Offer>("traffic_class: 106 service_level: 0"));
  EXPECT_EQ(marked.grh.traffic_class, 106);
  EXPECT_EQ(marked.sl, 0);
}

}  // namespace
}  // namespace encke::transport
