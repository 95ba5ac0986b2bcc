#include "broker/api/rail_diagnosis.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace encke::broker {
namespace {

// The causes that the virtual machines of tests/rdma/test_pool.py cannot produce.
class Diagnoses : public ::testing::Test {
 protected:
  Diagnoses() {
    for (const auto& [survey, name, ip] :
         {std::tuple{&from_, "near", "192.0.2.1"}, {&to_, "far", "192.0.2.2"}}) {
      survey->set_worker(name);
      v1::RailSurvey::Address& address = *survey->add_addresses();
      address.set_ip(ip);
      address.set_interface("ib0");
      address.set_up(true);
    }
    trial_.set_transport(v1::Traffic::RDMA);
    trial_.set_local_address("192.0.2.1");
    trial_.set_address("192.0.2.2");
  }

  v1::RailTrial::Cause CauseOf(const std::string& failure) {
    trial_.set_failure(failure);
    Diagnose(from_, to_, trial_);
    return trial_.cause();
  }

  v1::RailSurvey from_;
  v1::RailSurvey to_;
  v1::RailTrial trial_;
};

TEST_F(Diagnoses, ARailThatWorksHasNoCause) {
  EXPECT_EQ(CauseOf(""), v1::RailTrial::CAUSE_UNSPECIFIED);
}

TEST_F(Diagnoses, SilenceBetweenHealthyEndsIsTheNetworks) {
  to_.add_unusable_ports("mlx5_1 is down");
  from_.set_memlock_limit_bytes(1 << 20);
  EXPECT_EQ(CauseOf("transport retry counter exceeded"), v1::RailTrial::NETWORK);
  EXPECT_THAT(trial_.advice(), ::testing::HasSubstr("UDP port 4791"));
}

TEST_F(Diagnoses, AnRdmaPortMayBeDownUnderAnInterfaceThatIsUp) {
  to_.add_unusable_ports("mlx5_0 is down");
  EXPECT_EQ(CauseOf("on the node, mlx5_0 is down"), v1::RailTrial::PORT_DOWN);
  EXPECT_THAT(trial_.advice(), ::testing::HasSubstr("on far, mlx5_0 is down"));
}

TEST_F(Diagnoses, ACallersAddressMayBeOnNoRdmaDevice) {
  EXPECT_EQ(CauseOf("no RDMA device of this host reaches it"), v1::RailTrial::NO_ADDRESS);
  EXPECT_THAT(trial_.advice(), ::testing::HasSubstr("no RDMA device of near"));
}

TEST_F(Diagnoses, OnlyASilentFirstFetchIsTheMtus) {
  trial_.set_transport(v1::Traffic::TCP);
  trial_.set_round_trip_seconds(1e-4);
  EXPECT_EQ(CauseOf("nothing has moved for 5 s"), v1::RailTrial::MTU);
  for (const char* answer : {"Connection refused", "Connection reset by peer"}) {
    EXPECT_EQ(CauseOf(answer), v1::RailTrial::WORKER);
  }
  trial_.set_bytes_per_second(1e9);
  EXPECT_EQ(CauseOf("nothing has moved for 5 s"), v1::RailTrial::NETWORK);
  trial_.set_transport(v1::Traffic::SHM);
  EXPECT_EQ(CauseOf("nothing has moved for 5 s"), v1::RailTrial::WORKER);
}

TEST_F(Diagnoses, ANodeMayServeNoAddress) {
  to_.clear_addresses();
  EXPECT_EQ(CauseOf("it has no TCP address"), v1::RailTrial::NO_ADDRESS);
  EXPECT_THAT(trial_.advice(), ::testing::HasSubstr("--data-listen"));
}

}  // namespace
}  // namespace encke::broker
