#include "broker/access/store_authorizer.h"

#include <algorithm>

#include "base/clock.h"
#include "base/status.h"

namespace encke::broker {

void StoreAuthorizer::NoteToken(const std::string& id, absl::Time end) {
  const std::lock_guard lock(mutex_);
  valid_until_[id] = end;
}

void StoreAuthorizer::ForgetTokens() {
  const std::lock_guard lock(mutex_);
  valid_until_.clear();
}

absl::Status StoreAuthorizer::Check(const v1::DataFrame::Request& request) const {
  const v1::Grant& grant = request.grant();
  if (const std::string& id = grant.token(); !id.empty()) {
    const std::lock_guard lock(mutex_);
    const auto end = valid_until_.find(id);
    if (end == valid_until_.end()) return absl::UnavailableError("this broker does not lead");
    if (Now() >= end->second) {
      return absl::UnauthenticatedError(absl::StrCat("token ", id, " was revoked, or has expired"));
    }
  }
  if (!grant.metered() || request.verb() != v1::DataFrame::Request::PUT ||
      disk_.Find(request.buffer())) {
    return absl::OkStatus();
  }
  const uint64_t size_bytes = std::min<uint64_t>(request.size_bytes(), INT64_MAX);
  const storage::DiskStore::Totals held = disk_.TotalsUnder(grant.buffer());
  const char* what = "your buffers in the broker's store would come to";
  const char* remedy = "let your detached jobs end, and free them with `encke forget`";
  ENCKE_TRY(limits_.user_store_files.Check(what, held.files + 1, remedy));
  return limits_.user_buffer_bytes.Check(what, held.bytes + size_bytes, remedy);
}

}  // namespace encke::broker
