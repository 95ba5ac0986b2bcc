// Takes a client's bytes through the worker's parser and slicer, and through an executor's checks,
// to a device on the heap. There the sanitizer sees any access outside an array.
#include <google/protobuf/text_format.h>
#include <sys/socket.h>

#include "executor/command_runner.h"
#include "executor/failure.h"
#include "proto/commands.h"
#include "tests/fuzz/targets.h"
#include "transport/frame_socket.h"
#include "worker/contexts/slicer.h"

namespace encke::fuzz {
namespace {

using executor::KernelBuffer;
using executor::View;

// So small that arrays are often spilled.
constexpr uint64_t kDeviceBytes = 256;

class HeapDevice final : public executor::Backend, executor::Queue, executor::Launcher {
 public:
  std::string Identity() const override { return ""; }
  executor::KernelOrError Compile(const v1::Program&, const std::filesystem::path&) override {
    return nullptr;
  }
  executor::KernelOrError Load(const v1::Program&, const std::string&) override { return nullptr; }
  executor::KernelOrError LoadPrebuilt(const v1::Program&, absl::string_view) override {
    return nullptr;
  }
  uint64_t memory_bytes() const override { return kDeviceBytes; }
  absl::StatusOr<executor::MemoryPtr> Allocate(uint64_t size_bytes, executor::Writers) override {
    if (size_bytes > kDeviceBytes) return executor::LaunchRefused("out of memory");
    return std::make_shared<Block>(size_bytes);
  }
  Queue& queue() override { return *this; }

 private:
  struct Block : executor::Memory {
    explicit Block(uint64_t size_bytes) : bytes(size_bytes) {}
    std::vector<char> bytes;
  };

  static std::span<char> BytesOf(const View& view) {
    if (view.size_bytes == 0) return {};
    std::vector<char>& bytes = static_cast<Block&>(*view.memory).bytes;
    Require(view.offset < bytes.size() && view.size_bytes <= bytes.size() - view.offset,
            "a view is within its array");
    return std::span(bytes).subspan(view.offset, view.size_bytes);
  }
  static absl::Status CopyBytes(std::span<const char> from, std::span<char> to) {
    Require(from.size() == to.size() && !to.empty(), "both sides of a copy have one size");
    std::memcpy(to.data(), from.data(), to.size());
    return absl::OkStatus();
  }

  absl::Status Write(const View& to, std::span<const char> bytes) override {
    return CopyBytes(bytes, BytesOf(to));
  }
  absl::Status Read(const View& from, std::span<char> bytes) override {
    return CopyBytes(BytesOf(from), bytes);
  }
  absl::Status Copy(const View& from, const View& to) override {
    return CopyBytes(BytesOf(from), BytesOf(to));
  }
  absl::Status CopyRectangle(const View& from, const View& to,
                             const v1::Command::CopyRectangle& copy) override {
    for (uint64_t row = 0; row < copy.rows() * copy.slices(); ++row) {
      const auto row_of = [&](const View& view, const v1::Command::CopyRectangle::Side& side) {
        const uint64_t at =
            row / copy.rows() * side.slice_pitch() + row % copy.rows() * side.row_pitch();
        return BytesOf(view).subspan(at, copy.row_bytes());
      };
      std::memmove(row_of(to, copy.to()).data(), row_of(from, copy.from()).data(),
                   copy.row_bytes());
    }
    return absl::OkStatus();
  }
  absl::Status Fill(const View& to, std::span<const char> pattern) override {
    for (uint64_t at = 0; at < to.size_bytes; at += pattern.size()) {
      CopyBytes(pattern, BytesOf(to).subspan(at, pattern.size())).IgnoreError();
    }
    return absl::OkStatus();
  }
  absl::StatusOr<Launcher*> Prepare(const executor::Schedule&, std::span<const KernelBuffer>,
                                    bool) override {
    return static_cast<Launcher*>(this);
  }
  absl::Status Launch(size_t, const executor::Slots& slots, std::span<const KernelBuffer> buffers,
                      executor::Reporter&) override {
    for (const std::optional<uint32_t>& slot : slots) {
      if (slot) std::ranges::fill(BytesOf(buffers[*slot].view), 'k');
    }
    times_.launches.push_back({0, 1000});
    return absl::OkStatus();
  }
  void WaitForAllBut(size_t) override {}
  absl::Status Wait() override { return absl::OkStatus(); }
  absl::StatusOr<executor::RunTimes> Finish() override { return std::exchange(times_, {}); }

  executor::RunTimes times_;
};

}  // namespace

void Commands(const std::string& input) {
  std::array<int, 2> ends{};
  Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
          "there are sockets");
  const Fd client(ends[1]);
  send(client.get(), input.data(), input.size(), 0);
  transport::FrameSocket socket(Fd(ends[0]), nullptr, {.frame_bytes = schema::kMaxBatchBytes});
  HeapDevice device;
  executor::ContextMemory memory(device);
  executor::Staging staging;
  auto channels = Channel::Pair().value();
  executor::Reporter reporter(channels.first);
  worker::Slicer slicer;
  internal::Execute slice;
  for (v1::CommandBatch batch; socket.Receive(batch).value_or(false);) {
    for (int next = 0; next < batch.commands_size();) {
      slicer.Cut(batch, next, schema::kSliceSeconds, slice);
      const auto& commands = slice.commands().commands();
      Require(!commands.empty(), "a slice makes progress");
      for (const v1::Command& command : commands) {
        if (!slicer.Account(command).ok() || worker::TemporaryBytes(command) > kMiB) return;
      }
      const std::vector<executor::Kernel*> kernels(slice.kernels_size());
      internal::Done done;
      const absl::Status status =
          executor::CommandRunner({device, memory, staging, reporter}, slice, kernels, {})
              .Run(done);
      if (!status.ok()) return;
      Require(std::cmp_equal(done.completion().commands(), commands.size()), "every command ends");
      slicer.NoteTimes(slice, done.completion(), [](const v1::Command::Launch&, double) {});
      staging.Recycle();
    }
  }
}

std::vector<std::string> CommandSeeds() {
  v1::CommandBatch batch;
  Require(google::protobuf::TextFormat::ParseFromString(R"(
      commands { allocate { memory: 1 size_bytes: 120 } }
      commands { allocate { memory: 2 size_bytes: 120 } }
      commands { write { range { memory: 1 offset: 4 size_bytes: 4 } data: "abcd" } }
      commands { fill { range { memory: 2 offset: 8 size_bytes: 16 } pattern: "xy" } }
      commands { copy { from { memory: 1 offset: 1 size_bytes: 9 } to { memory: 2 size_bytes: 9 } } }
      commands { copy_rectangle { row_bytes: 2 rows: 2 slices: 2
          from { range { memory: 1 size_bytes: 14 } row_pitch: 4 slice_pitch: 8 }
          to { range { memory: 2 offset: 3 size_bytes: 8 } row_pitch: 2 slice_pitch: 4 } } }
      commands { launch { kernel: "k" ranges { memory: 1 offset: 100 size_bytes: 20 } call {
          bindings { buffer { pooled: "" size_bytes: 20 } } bindings { same_as: 0 }
          bindings { returned: true buffer { zeros: true size_bytes: 8 } } } } }
      commands { read { range { memory: 2 offset: 110 size_bytes: 10 } data: "" } }
      commands { free: 1 })",
                                                        &batch),
          "the seed parses");
  const std::string bytes = batch.SerializeAsString();
  const auto size = static_cast<uint32_t>(bytes.size());
  return {std::string(reinterpret_cast<const char*>(&size), sizeof size) + bytes};
}

}  // namespace encke::fuzz
