// A seeded simulation of a program, its ReplayLog, and devices that are lost at any moment.
#include "client/internal/contexts/replay_log.h"

#include <random>

#include "tests/support/support.h"

namespace encke::client {
namespace {

using testing::Must;
using Kind = LogEntry::Kind;
using Memory = std::map<uint64_t, std::string>;

// The simulation's only kernel. Its result depends on how often and in which order it runs.
void Scramble(Memory& memory, const Range& range, char key) {
  for (char& byte : std::span(memory.at(range.memory)).subspan(range.offset, range.size_bytes)) {
    byte = static_cast<char>((byte ^ key) * 5 + 1);
  }
}

Range RangeFrom(const v1::MemoryRange& range) {
  return {range.memory(), range.offset(), range.size_bytes()};
}

// Runs a command only when it is told to, as a real device lags behind its client.
class SimulatedDevice final : public CommandSink {
 public:
  // A kernel mixes in `bias`, which makes two devices disagree.
  SimulatedDevice(char bias, double launch_seconds) : bias_(bias), seconds_(launch_seconds) {}

  bool HasRoom() const override { return true; }
  void Ask(std::string /*encoded*/) override { ADD_FAILURE() << "these tests build nothing"; }
  void Add(std::string encoded, bool /*is_launch*/) override {
    v1::Command command;
    ASSERT_TRUE(command.ParseFromString(encoded));
    queue_.emplace_back([this, command](CommandResult& result) {
      if (command.has_allocate()) {
        const Range array = RangeFrom(command.allocate());
        EXPECT_TRUE(memory_.try_emplace(array.memory, array.size_bytes, '\0').second);
      } else if (command.has_free()) {
        EXPECT_EQ(memory_.erase(command.free()), 1);
      } else {
        const std::string& key = command.launch().kernel();
        Scramble(memory_, RangeFrom(command.launch().ranges(0)), static_cast<char>(key[0] + bias_));
        result.end_ns = static_cast<uint64_t>(seconds_ * 1e9);
        result.printed = key;
        ++launches_;
      }
    });
  }
  void Write(const Range& range, HostBytesPtr bytes) override {
    queue_.emplace_back([this, range, bytes](CommandResult&) {
      memory_.at(range.memory)
          .replace(range.offset, range.size_bytes, bytes->bytes().data(), range.size_bytes);
    });
  }
  void Read(const Range& range) override {
    queue_.emplace_back([this, range](CommandResult& result) {
      result.data = {memory_.at(range.memory).substr(range.offset, range.size_bytes)};
    });
  }
  void EndBatch() override {}
  void SetSingleStep(bool /*single_step*/) override {}

  bool idle() const { return queue_.empty(); }
  uint64_t launches() const { return launches_; }
  CommandResult RunOne() {
    CommandResult result;
    queue_.front()(result);
    queue_.pop_front();
    return result;
  }

 private:
  const char bias_;
  const double seconds_;
  Memory memory_;
  std::deque<std::function<void(CommandResult&)>> queue_;
  uint64_t launches_ = 0;
};

// A random program, which knows what one valid execution gives.
class SimulatedProgram {
 public:
  SimulatedProgram(uint64_t seed, ReplayLog::Options options, double launch_seconds = 0.01)
      : random_(seed), log_(options), launch_seconds_(launch_seconds) {
    ReplaceDevice(0);
  }

  ReplayLog& log() { return log_; }
  uint64_t Below(uint64_t limit) { return random_() % limit; }
  uint64_t repeated_launches() const { return ended_launches_ + device_->launches() - launches_; }

  void Allocate(uint64_t size_bytes) {
    expected_[++arrays_].resize(size_bytes);
    log_.Append({Kind::kAllocate, {arrays_, 0, size_bytes}});
  }
  void Launch(const Range& range, bool may_vary = false) {
    const auto key = static_cast<char>('a' + Below(26));
    v1::Command command;
    command.mutable_launch()->set_kernel(std::string(1, key));
    range.CopyTo(*command.mutable_launch()->add_ranges());
    Scramble(expected_, range, key);
    expected_print_ += key;
    ++launches_;
    log_.Append({.kind = Kind::kLaunch,
                 .encoded = command.SerializeAsString(),
                 .written = {range},
                 .may_vary = may_vary});
  }
  void Read(const Range& range) {
    auto& [wanted, got] =
        reads_.emplace_back(expected_.at(range.memory).substr(range.offset, range.size_bytes),
                            std::string(range.size_bytes, '?'));
    log_.Append({.kind = Kind::kRead, .range = range, .destination = {got.data(), [](char*) {}}});
  }
  void Write(const Range& range) {
    const HostBytesPtr bytes = Must(HostBytes::OnHeap(range.size_bytes));
    std::ranges::fill(bytes->bytes(), static_cast<char>(Below(100)));
    std::ranges::copy(bytes->bytes(), expected_.at(range.memory).data() + range.offset);
    log_.Append({Kind::kWrite, range, bytes});
  }
  void AddRandomCommand() {
    if (expected_.empty() || Below(20) == 0) return Allocate(1 + Below(64));
    const auto array = std::next(expected_.begin(), static_cast<int>(Below(expected_.size())));
    const uint64_t offset = Below(array->second.size());
    const Range range{array->first, offset, 1 + Below(array->second.size() - offset)};
    const uint64_t choice = Below(20);
    if (choice > 6) return Launch(range);
    if (choice > 3) return Read(range);
    if (choice > 0) return Write(range);
    log_.Append({Kind::kFree, {array->first, 0, array->second.size()}});
    expected_.erase(array);
  }

  void ReplaceDevice(char bias) {
    if (device_) ended_launches_ += device_->launches();
    device_ = std::make_unique<SimulatedDevice>(bias, launch_seconds_);
    log_.Rewind();
  }
  // Lets the device end up to this many commands.
  absl::Status Advance(uint64_t commands, const ReplayLog::Bounds& bounds = {}) {
    for (log_.Feed(*device_, bounds); commands > 0 && !device_->idle(); --commands) {
      ENCKE_TRY(log_.Complete(device_->RunOne(), printed_));
      log_.Feed(*device_, bounds);
    }
    return absl::OkStatus();
  }
  void Move() {
    Must(Advance(UINT64_MAX, {.leaving = true}));
    ASSERT_TRUE(log_.IsSaved());
    ReplaceDevice(0);
  }

  void ExpectOneValidExecution() {
    for (const auto& [memory, bytes] : expected_) Read({memory, 0, bytes.size()});
    Must(Advance(UINT64_MAX));
    EXPECT_EQ(log_.delivered(), log_.end());
    for (const auto& [wanted, got] : reads_) ASSERT_EQ(got, wanted);
    EXPECT_EQ(printed_, expected_print_);
  }

 private:
  std::mt19937_64 random_;
  ReplayLog log_;
  const double launch_seconds_;
  std::unique_ptr<SimulatedDevice> device_;
  Memory expected_;
  uint64_t arrays_ = 0;
  uint64_t launches_ = 0;
  uint64_t ended_launches_ = 0;
  std::deque<std::pair<std::string, std::string>> reads_;
  std::string expected_print_;
  std::string printed_;
};

TEST(ReplayLogTest, AnyLossesLeaveOneValidExecution) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    // Checkpoints are so frequent that many losses come during one, or during a recovery.
    SimulatedProgram program(seed, {.checkpoint_seconds = 0.1});
    for (int step = 0; step < 600; ++step) {
      program.AddRandomCommand();
      if (program.Below(3) == 0) Must(program.Advance(program.Below(20)));
      if (program.Below(25) == 0) program.ReplaceDevice(0);
      if (program.Below(100) == 0) program.Move();
    }
    program.ExpectOneValidExecution();
    EXPECT_GT(program.log().checkpoints(), 0);
    EXPECT_GT(program.repeated_launches(), 0);
  }
}

TEST(ReplayLogTest, MovesRepeatNothing) {
  SimulatedProgram program(1, {});
  for (int step = 0; step < 2000; ++step) {
    program.AddRandomCommand();
    Must(program.Advance(program.Below(3)));
    if (program.Below(30) == 0) program.Move();
  }
  program.ExpectOneValidExecution();
  EXPECT_EQ(program.repeated_launches(), 0);
}

TEST(ReplayLogTest, ARecoveryRepeatsLittleMoreThanTheCheckpointInterval) {
  SimulatedProgram program(1, {}, /*launch_seconds=*/1e-3);
  program.Allocate(8);
  for (int loss = 0; loss < 5; ++loss) {
    const uint64_t before = program.repeated_launches();
    for (uint64_t left = 4000 + program.Below(8000); left > 0; --left) program.Launch({1, 0, 8});
    Must(program.Advance(UINT64_MAX));
    program.ReplaceDevice(0);
    program.ExpectOneValidExecution();
    EXPECT_LE(program.repeated_launches() - before, 5500);
  }
}

TEST(ReplayLogTest, ADeviceThatDisagreesWithAReadIsDataLoss) {
  for (const bool compare_reads : {true, false}) {
    SimulatedProgram program(1, {.compare_reads = compare_reads});
    program.Allocate(8);
    program.Launch({1, 0, 8});
    program.Read({1, 2, 1});
    Must(program.Advance(UINT64_MAX));
    program.ReplaceDevice(/*bias=*/1);
    EXPECT_EQ(absl::IsDataLoss(program.Advance(UINT64_MAX)), compare_reads);
  }
}

TEST(ReplayLogTest, WhatAKernelWithAtomicsGaveIsSavedBeforeItIsRead) {
  SimulatedProgram program(1, {}, /*launch_seconds=*/1e-4);
  program.Allocate(2 * kMiB);
  // The device time alone would not pay for these checkpoints.
  for (const double now : {0.0, 0.5}) {
    program.Launch({1, 0, 2 * kMiB}, /*may_vary=*/true);
    program.Read({1, 2, 1});
    Must(program.Advance(UINT64_MAX, {.now = now}));
  }
  program.ReplaceDevice(/*bias=*/1);
  program.ExpectOneValidExecution();
}

TEST(ReplayLogTest, ItStaysWithinItsBoundsEvenIfCheckpointsAreCostly) {
  SimulatedProgram program(1, {}, /*launch_seconds=*/0);
  program.Allocate(32 * kMiB);
  for (int write = 0; write < 20; ++write) {
    program.Write({1, 0, 32 * kMiB});
    Must(program.Advance(UINT64_MAX));
    EXPECT_LE(program.log().bytes(), 4 * ReplayLog::kBytesUnit);
  }
  while (!program.log().IsFull()) program.Launch({1, 0, 1});
  EXPECT_LE(program.log().size(), ReplayLog::kMaxEntries);
  Must(program.Advance(UINT64_MAX));
  EXPECT_FALSE(program.log().IsFull());
}

}  // namespace
}  // namespace encke::client
