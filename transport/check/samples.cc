#include "transport/check/samples.h"

#include <cstring>

#include "absl/strings/numbers.h"
#include "base/mapping.h"
#include "base/status.h"

namespace encke::transport {
namespace {

constexpr std::string_view kSamplePrefix = "sample:";
// Samples are outside the worker's memory budget. A check needs one, but abandoned ones may linger.
constexpr int kMaxSamples = 4;

class Sample final : public Outgoing {
 public:
  explicit Sample(std::atomic<int>& in_use) : in_use_(in_use), number_(++in_use) {}
  ~Sample() override { --in_use_; }

  absl::Status Make(uint64_t size_bytes) {
    if (number_ > kMaxSamples) return absl::UnavailableError("other checks are under way");
    ENCKE_ASSIGN(file_, CreateMemoryFile("encke-sample", size_bytes));
    ENCKE_ASSIGN(Mapping mapping, Mapping::Create(file_.get(), size_bytes));
    const std::span<char> bytes = mapping_.emplace(std::move(mapping)).bytes();
    // Each word differs, so that a checksum notices a packet in the wrong place.
    for (uint64_t offset = 0; offset + sizeof offset <= size_bytes; offset += sizeof offset) {
      std::memcpy(&bytes[offset], &offset, sizeof offset);
    }
    return absl::OkStatus();
  }

  Contents contents() const override {
    return {.fd = file_.get(), .size_bytes = mapping_->bytes().size(), .memory = mapping_->bytes()};
  }
  std::string checksum() const override { return ""; }

 private:
  std::atomic<int>& in_use_;
  const int number_;
  Fd file_;
  std::optional<Mapping> mapping_;
};

}  // namespace

std::string SampleName(uint64_t size_bytes) {
  return absl::StrCat(std::string(kSamplePrefix), size_bytes);
}

absl::StatusOr<std::unique_ptr<Outgoing>> SampleStore::BeginGet(const std::string& buffer) {
  if (!buffer.starts_with(kSamplePrefix)) return others_.BeginGet(buffer);
  uint64_t size_bytes = 0;
  if (!absl::SimpleAtoi(buffer.substr(kSamplePrefix.size()), &size_bytes) || size_bytes == 0 ||
      size_bytes > kMaxSampleBytes) {
    return Invalid("a sample has from 1 byte to ", FormatBytes(kMaxSampleBytes));
  }
  auto sample = std::make_unique<Sample>(in_use_);
  ENCKE_TRY(sample->Make(size_bytes));
  return sample;
}

void SampleStore::Release(const std::string& buffer) {
  if (!buffer.starts_with(kSamplePrefix)) others_.Release(buffer);
}

}  // namespace encke::transport
