// One end of a transfer, for the tests and the benchmark in tests/rdma. A buffer's name is its
// size, and its bytes are the noise of that seed, so each end can check every byte by itself.
//
//   transport-node serve [encrypted|trusted] IP...
//   transport-node call ENDPOINT [rdma-only|tcp-only] [trusted]
//
// A node prints its endpoint, and serves until its input ends. With `encrypted` or `trusted` it has
// a secret, as in a pool with tokens. A caller takes `pull SIZE` and `push SIZE` on its input. It
// prints a line of JSON for each chunk, and one for each result. After `pull SIZE MARK` it stalls
// at MARK bytes until it gets a line. `pull-direct` is a pull for a device, whose memory is a file
// that only fake_dma_buf.cc can register.
#include <google/protobuf/util/json_util.h>

#include <iostream>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "absl/strings/numbers.h"
#include "base/clock.h"
#include "base/status.h"
#include "storage/memory_store.h"
#include "tests/transport/noise.h"
#include "transport/peer.h"
#include "transport/server.h"
#include "trust/crypto.h"

namespace encke::transport {
namespace {

using Json = nlohmann::json;

void Print(const Json& line) { std::cout << line.dump() + "\n" << std::flush; }

Json JsonOf(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string text;
  const bool printed = google::protobuf::util::MessageToJsonString(message, &text, options).ok();
  return printed ? Json::parse(text) : Json();
}

// The right bytes of each buffer, and room for a copy.
class Samples {
 public:
  struct Sample {
    // Compares the copy with the original, and then zeroes it so that it cannot pass for the next.
    absl::Status CheckCopy() const {
      const std::span<char> bytes = copy->bytes();
      const bool same = std::memcmp(bytes.data(), original->bytes().data(), bytes.size()) == 0;
      std::memset(bytes.data(), 0, bytes.size());
      return same ? absl::OkStatus() : absl::DataLossError("the bytes are not identical");
    }

    std::shared_ptr<storage::Region> original;
    std::shared_ptr<storage::Region> copy;
  };

  absl::StatusOr<Sample> Find(const std::string& name) {
    uint64_t size_bytes = 0;
    if (!absl::SimpleAtoi(name, &size_bytes)) return absl::NotFoundError("that is not a size");
    const std::lock_guard lock(mutex_);
    if (!samples_.contains(size_bytes)) {
      ENCKE_ASSIGN(const auto regions, allocator_->Allocate("test", {{size_bytes}, {size_bytes}}));
      FillWithNoise(regions[0]->bytes(), size_bytes);
      samples_[size_bytes] = {regions[0], regions[1]};
    }
    return samples_[size_bytes];
  }

 private:
  const std::shared_ptr<storage::RegionAllocator> allocator_ =
      std::make_shared<storage::RegionAllocator>(kGiB);
  std::mutex mutex_;
  std::map<uint64_t, Sample> samples_;
};

class SampleStore : public Store {
 public:
  absl::StatusOr<std::unique_ptr<Incoming>> BeginPut(const std::string& buffer,
                                                     uint64_t /*size_bytes*/) override {
    ENCKE_ASSIGN(Samples::Sample sample, samples_.Find(buffer));
    return std::make_unique<Writer>(std::move(sample));
  }

  absl::StatusOr<std::unique_ptr<Outgoing>> BeginGet(const std::string& buffer) override {
    ENCKE_ASSIGN(Samples::Sample sample, samples_.Find(buffer));
    return std::make_unique<Reader>(std::move(sample));
  }

  // Revokes the RDMA keys, as happens when a region is freed.
  void Release(const std::string& buffer) override {
    if (const auto sample = samples_.Find(buffer); sample.ok()) {
      sample->original->registrations().Clear();
    }
  }

 private:
  struct Writer : Incoming {
    explicit Writer(Samples::Sample found) : sample(std::move(found)) {}
    Contents contents() const override { return storage::ContentsOf(*sample.copy); }
    absl::Status Commit(const std::string& /*checksum*/) override { return sample.CheckCopy(); }
    Samples::Sample sample;
  };
  struct Reader : Outgoing {
    explicit Reader(Samples::Sample found) : sample(std::move(found)) {}
    Contents contents() const override { return storage::ContentsOf(*sample.original); }
    std::string checksum() const override { return ""; }
    Samples::Sample sample;
  };

  Samples samples_;
};

absl::Status Serve(std::vector<std::string> words) {
  const bool trusted = std::erase(words, "trusted") > 0;
  ServerOptions options{.trusts_fabric = [trusted] { return trusted; }};
  if (std::erase(words, "encrypted") > 0 || trusted) options.secret = trust::RandomSecret();
  SampleStore store;
  ENCKE_ASSIGN(const auto server, Server::Start(store, {.ips = words}, options));
  Print(JsonOf(server->endpoint()));
  std::cin.ignore(std::numeric_limits<std::streamsize>::max());
  return absl::OkStatus();
}

void PrintResult(const absl::Status& status, Json result) {
  result["code"] = absl::StatusCodeToString(status.code());
  result["message"] = std::string(status.message());
  Print(result);
}

// Copies the blocks that went to the device into the sink, where they are checked with the rest.
absl::Status PullDirect(Peer& peer, const std::string& name, const storage::Region& sink,
                        uint64_t& direct_blocks) {
  ENCKE_ASSIGN(const Fd device, CreateMemoryFile("device", sink.bytes().size()));
  absl::Status status;
  const auto on_block = [&](uint64_t block, bool on_device) {
    if (!on_device) return;
    ++direct_blocks;
    const uint64_t offset = block * kBlockBytes;
    status.Update(ReadAt(device.get(), offset, sink.bytes().subspan(offset, kBlockBytes)));
  };
  ENCKE_TRY(peer.Get(name, sink.registered(), "", {device.get(), on_block}));
  return status;
}

absl::Status RunCommand(const std::string& command, Peer& peer, Samples& samples) {
  std::string verb;
  std::string name;
  uint64_t mark_bytes = UINT64_MAX;
  std::istringstream words(command);
  words >> verb >> name;
  if (!words.eof()) words >> mark_bytes;
  ENCKE_ASSIGN(const Samples::Sample sample, samples.Find(name));
  peer.OnProgress([&](uint64_t done_bytes) {
    Print({{"done_bytes", done_bytes}});
    if (done_bytes < mark_bytes) return;
    mark_bytes = UINT64_MAX;
    std::string go_on;
    std::getline(std::cin, go_on);
  });
  const absl::Time start = Now();
  absl::Status status = Invalid("there is no command '", verb, "'");
  if (verb == "pull") status = peer.Get(name, sample.copy->registered(), "");
  uint64_t direct_blocks = 0;
  if (verb == "pull-direct") status = PullDirect(peer, name, *sample.copy, direct_blocks);
  if (verb == "push") status = peer.Put(name, sample.original->registered()).status();
  if (verb == "release") {
    status = peer.Release(name);
    sample.original->registrations().Clear();
    sample.copy->registrations().Clear();
  }
  const double seconds = SecondsSince(start);
  peer.OnProgress(nullptr);
  if (verb.starts_with("pull")) status.Update(sample.CheckCopy());
  PrintResult(status, {{"seconds", seconds},
                       {"direct_blocks", direct_blocks},
                       {"traffic", JsonOf(peer.TakeTraffic())}});
  return absl::OkStatus();
}

absl::Status CallNode(const std::string& endpoint_json, const std::set<std::string>& options) {
  v1::Endpoint endpoint;
  if (!google::protobuf::util::JsonStringToMessage(endpoint_json, &endpoint).ok()) {
    return Invalid("that is not an endpoint");
  }
  absl::StatusOr<Peer> peer =
      Peer::Connect(endpoint, {.tcp_only = options.contains("tcp-only"),
                               .rdma_only = options.contains("rdma-only"),
                               .trusts_fabric = options.contains("trusted")});
  PrintResult(peer.status(), {});
  ENCKE_TRY(peer.status());
  Samples samples;
  for (std::string command; std::getline(std::cin, command);) {
    ENCKE_TRY(RunCommand(command, *peer, samples));
  }
  return absl::OkStatus();
}

absl::Status RunNode(std::vector<std::string> words) {
  if (words.size() >= 2 && words[0] == "serve") return Serve({words.begin() + 1, words.end()});
  if (words.size() >= 2 && words[0] == "call") {
    return CallNode(words[1], {words.begin() + 2, words.end()});
  }
  return Invalid("usage: serve [OPTION] IP... | call ENDPOINT [OPTION...]");
}

}  // namespace
}  // namespace encke::transport

int main(int count, char** words) {
  const absl::Status status = encke::transport::RunNode({words + 1, words + count});
  if (!status.ok()) std::cerr << "transport-node: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
