// The transfer engine on the simulated rail. A failure names its seed, which replays it.
#include "tests/transport/simulation.h"

#include "tests/support/support.h"

namespace encke::transport {
namespace {

constexpr uint64_t kSeeds = 1000;

absl::Status FirstFailure(const Trial& trial, uint64_t seeds, FaultCounts& counts) {
  for (uint64_t seed = 0; seed < seeds; ++seed) ENCKE_TRY(Simulate(trial, seed, counts));
  return absl::OkStatus();
}

FaultCounts Survive(const Faults& faults) {
  FaultCounts counts;
  testing::Must(FirstFailure({.faults = faults}, kSeeds, counts));
  return counts;
}

TEST(SimulatedRail, PlacesBytesInAnyOrder) {
  EXPECT_GT(Survive({.disorder = true}).disordered_chunks, kSeeds);
}

TEST(SimulatedRail, LosesAndDuplicatesNotices) {
  const FaultCounts counts = Survive({.lost_frames = 0.1, .duplicated_frames = 0.2});
  EXPECT_GT(counts.lost_notices, kSeeds);
  EXPECT_GT(counts.duplicated_notices, kSeeds);
}

TEST(SimulatedRail, DamagesChunks) {
  EXPECT_GT(Survive({.damaged_chunks = 0.1}).damaged_chunks, kSeeds);
}

TEST(SimulatedRail, FailsAndWritesLate) {
  EXPECT_GT(Survive({.outages = true}).late_writes, kSeeds);
}

TEST(SimulatedRail, DoesAllOfThatAtOnce) {
  const Faults all{.disorder = true,
                   .lost_frames = 0.05,
                   .duplicated_frames = 0.1,
                   .damaged_chunks = 0.05,
                   .outages = true};
  EXPECT_GT(Survive(all).late_writes, kSeeds);
}

// The mistake of many RDMA programs: it takes a chunk to have arrived once its last byte has.
class LastBytePoller final : public Client {
 public:
  LastBytePoller(const Path& path, const Frame::Hello& hello) : link_(testing::Must(path.dial())) {
    Frame frame;
    *frame.mutable_hello() = hello;
    frame.mutable_hello()->set_epoch(1);
    link_->Send(frame);
  }

  void Begin(TransferSpec spec, absl::Time /*now*/) override {
    sink_ = {spec.sink, kSimulatedChunkBytes};
    awaited_ = 0;
    reading_ = false;
    head_.set_transfer(head_.transfer() + 1);
    *head_.mutable_request() = spec.request;
    Ask();
  }

  absl::Time Step(absl::Time /*now*/) override {
    for (Link::Event event; (event = link_->Next()).index() != 0;) {
      const auto* frame = std::get_if<Frame>(&event);
      if (frame == nullptr || !frame->has_chunk()) continue;
      testing::Must(link_->ReceiveChunk(frame->chunk(), sink_[awaited_]));
      reading_ = true;
    }
    if (reading_ && std::get<std::span<char>>(sink_[awaited_]).back() != '\0') {
      reading_ = false;
      ++awaited_;
      Ask();
    }
    return absl::InfiniteFuture();
  }

  std::optional<absl::Status> result() const override {
    return awaited_ == sink_.count() ? std::optional(absl::OkStatus()) : std::nullopt;
  }
  void Close(absl::Time /*now*/) override {}
  v1::Traffic TakeTraffic() override { return {}; }

 private:
  void Ask() {
    Frame frame = head_;
    frame.mutable_credit()->set_first_ticket(awaited_);
    if (awaited_ < sink_.count()) {
      frame.mutable_credit()->add_chunks(awaited_);
    } else {
      frame.mutable_verdict();
    }
    link_->Send(frame);
  }

  const std::unique_ptr<Link> link_;
  Frame head_;
  Chunks<Sink> sink_{{}, kSimulatedChunkBytes};
  uint64_t awaited_ = 0;
  bool reading_ = false;
};

TEST(TheSimulation, CatchesAReceiverThatPollsTheLastByte) {
  Trial trial{
      .make_client =
          [](const std::vector<Path>& paths, const Frame::Hello& hello, const SessionSettings&) {
            return std::make_unique<LastBytePoller>(paths.front(), hello);
          },
      .only_pulls = true};
  FaultCounts counts;
  // Where bytes land in order, as with Soft-RoCE, the mistake never shows.
  testing::Must(FirstFailure(trial, 100, counts));
  trial.faults.disorder = true;
  EXPECT_TRUE(testing::FailsWith(FirstFailure(trial, 10, counts), "with the wrong bytes"));
}

TEST(TheSimulation, CatchesALateWriteThatNoFenceStops) {
  FaultCounts counts;
  const Trial trial{.faults = {.outages = true, .unfenced = true}};
  EXPECT_TRUE(testing::FailsWith(FirstFailure(trial, 100, counts), "after it was given back"));
}

}  // namespace
}  // namespace encke::transport
