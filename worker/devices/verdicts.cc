#include "worker/devices/verdicts.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/units.h"

namespace encke::worker {
namespace {

constexpr int kMaxVerdicts = 64;

// A damaged verdict could hide a defect, so the first line has a checksum.
std::string VerdictsHeader(absl::string_view body) {
  return absl::StrCat("encke-verdicts 1 ", Digest(body), "\n");
}

}  // namespace

Verdicts::Verdicts(std::filesystem::path file) : file_(std::move(file)) {
  const std::string content = ReadFile(file_, 1 * kMiB).value_or("");
  const std::string body = content.substr(content.find('\n') + 1);
  if (!content.starts_with(VerdictsHeader(body)) || !stored_.ParseFromString(body)) stored_.Clear();
}

const internal::Verdict* Verdicts::Find(const std::string& key) const {
  const auto found = std::ranges::find(stored_.verdicts(), key, &internal::Verdict::key);
  return found == stored_.verdicts().end() ? nullptr : &*found;
}

void Verdicts::Add(const internal::Verdict& verdict) {
  if (stored_.verdicts_size() >= kMaxVerdicts) stored_.mutable_verdicts()->DeleteSubrange(0, 1);
  *stored_.add_verdicts() = verdict;
  const std::string body = stored_.SerializeAsString();
  if (const absl::Status status = WriteFile(file_, VerdictsHeader(body) + body); !status.ok()) {
    Log("the next start must verify the runtimes again: ", status.message());
  }
}

}  // namespace encke::worker
