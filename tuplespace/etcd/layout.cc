#include "tuplespace/etcd/layout.h"

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/ids.h"
#include "base/status.h"

namespace encke::etcd {
namespace {

// The position's first line is this name and a version, in every future format too.
constexpr absl::string_view kFormatName = "encke-space ";
constexpr uint64_t kFormatVersion = 1;
constexpr size_t kChecksumBytes = 16;

std::string Hex16(uint64_t number) { return absl::StrCat(absl::Hex(number, absl::kZeroPad16)); }

// The offset is mixed in, so that a part which has moved fails its checksum too.
std::string ChecksumAt(absl::string_view content, uint64_t offset) {
  return Hex16(Checksum(content) + offset);
}

std::string WithChecksum(std::string content, uint64_t offset) {
  content += ChecksumAt(content, offset);
  return content;
}

bool ConsumeChecksum(absl::string_view& value, uint64_t offset) {
  return value.size() >= kChecksumBytes &&
         absl::ConsumeSuffix(&value,
                             ChecksumAt(value.substr(0, value.size() - kChecksumBytes), offset));
}

api::KeyRange RangeOf(const std::string& key, const std::string& end) {
  api::KeyRange range;
  range.set_key(key);
  range.set_end(end);
  return range;
}

}  // namespace

api::KeyRange Layout::AllPools() { return RangeOf("/encke/", "/encke0"); }

api::KeyRange Layout::state() const { return RangeOf(prefix_ + "state/", prefix_ + "state0"); }

std::string Layout::part(uint64_t offset) const { return prefix_ + "log/" + Hex16(offset); }

api::KeyRange Layout::parts(uint64_t from, uint64_t to) const {
  return RangeOf(part(from), part(to));
}

Roster Layout::RosterIn(const api::TxnReply::Found& state) const {
  Roster roster;
  for (const api::KeyValue& entry : state.entries()) {
    absl::string_view name = entry.key();
    if (name == leader()) roster.leader = {entry.value(), entry.lease()};
    if (absl::ConsumePrefix(&name, member(""))) {
      roster.members[std::string(name)] = {entry.value(), entry.lease()};
    }
  }
  return roster;
}

std::optional<std::string> Layout::PositionIn(const api::TxnReply::Found& state) const {
  const auto found = std::ranges::find(state.entries(), position(), &api::KeyValue::key);
  return found == state.entries().end() ? std::nullopt : std::optional(found->value());
}

std::string Layout::EncodePosition(const internal::LogPosition& position) const {
  return absl::StrCat(kFormatName, kFormatVersion, "\n",
                      WithChecksum(position.SerializeAsString(), 0));
}

absl::StatusOr<internal::LogPosition> Layout::DecodePosition(absl::string_view value) const {
  uint64_t version = 0;
  if (!absl::ConsumePrefix(&value, kFormatName) ||
      !absl::SimpleAtoi(value.substr(0, value.find('\n')), &version)) {
    return Damaged("its position names no format");
  }
  if (version > kFormatVersion) {
    return Invalid(prefix_, " in etcd was written by a newer Encke (format ", version,
                   ", and this one reads ", kFormatVersion,
                   "); upgrade Encke or use another --pool");
  }
  internal::LogPosition position;
  if (!absl::ConsumePrefix(&value, absl::StrCat(kFormatVersion, "\n")) ||
      !ConsumeChecksum(value, 0) || !position.ParseFromString(std::string(value))) {
    return Damaged("its position fails its checksum");
  }
  return position;
}

std::string Layout::EncodePart(uint64_t offset, const Part& part) const {
  return WithChecksum(absl::StrCat(part.bytes, part.last ? "." : "+"), offset);
}

absl::StatusOr<Layout::Part> Layout::DecodePart(uint64_t offset, const api::KeyValue& entry) const {
  absl::string_view value = entry.value();
  if (entry.key() != part(offset)) return Damaged(part(offset) + " is missing");
  if (!ConsumeChecksum(value, offset) || value.empty())
    return Damaged(entry.key() + " fails its checksum");
  return Part{value.substr(0, value.size() - 1), value.back() == '.'};
}

absl::Status Layout::Damaged(absl::string_view cause) const {
  return absl::DataLossError(absl::StrCat(prefix_, " in etcd is damaged (", cause,
                                          "); restore a backup into another --pool"));
}

}  // namespace encke::etcd
