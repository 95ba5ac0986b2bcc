#include "base/limits.h"

#include <unistd.h>

#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"

namespace encke {

absl::Status Limit::Set(absl::string_view text) {
  uint64_t amount = 0;
  if (unit_ == Unit::kBytes) {
    ENCKE_ASSIGN(amount, ParseBytes(text));
  } else if (unit_ == Unit::kMilliseconds) {
    ENCKE_ASSIGN(const absl::Duration time, ParseDuration(text));
    amount = absl::ToInt64Milliseconds(time);
  } else if (!absl::SimpleAtoi(text, &amount)) {
    return Invalid("'", text, "' is not a whole number");
  }
  if (amount == 0) return Invalid("it must be above 0");
  if (amount > maximum_) return Invalid("it can be at most ", Format(maximum_));
  value_ = amount;
  return absl::OkStatus();
}

std::string Limit::Format(uint64_t amount) const {
  if (unit_ == Unit::kCount) return absl::StrCat(amount);
  return unit_ == Unit::kBytes ? FormatBytes(amount)
                               : FormatSeconds(static_cast<double>(amount) / 1000);
}

std::string Limit::Describe() const {
  return absl::StrCat("the limit ", name_, " of ", Format(value_));
}

absl::Status Limit::Check(absl::string_view what, uint64_t amount, absl::string_view remedy) const {
  if (amount <= value_) return absl::OkStatus();
  // If rounding would make the amount read as equal to the limit, the exact amount is shown.
  const std::string shown =
      Format(amount) == Format(value_) ? absl::StrCat(amount, " bytes") : Format(amount);
  return absl::ResourceExhaustedError(
      absl::StrCat(what, " ", shown, ", past ", Describe(), "; ", remedy));
}

// A CPU runtime and its linker each start a thread for every processor, whatever their affinity.
uint64_t Limits::DefaultTasks() {
  static const uint64_t processors = sysconf(_SC_NPROCESSORS_CONF);
  return 256 + 4 * processors;
}

absl::Status Limits::Set(absl::string_view name, absl::string_view text, Roles roles) {
  std::vector<Limit*> enforced;
  if (roles.broker) {
    enforced = {&source_bytes,     &header_bytes,      &source_files,      &include_depth,
                &read_time,        &read_memory,       &arguments,         &tuple_bytes,
                &user_jobs,        &user_space_bytes,  &user_buffer_bytes, &user_streams,
                &user_waits,       &user_unread_bytes, &user_wait_bytes,   &request_fields,
                &search_fields,    &user_job_waits,    &user_holders,      &user_contexts,
                &user_new_kernels, &user_kernel_waits, &user_store_files,  &user_transfers};
  }
  if (roles.worker) {
    enforced.insert(enforced.end(), {&build_time, &build_memory, &gpu_idle_time, &printf_bytes,
                                     &device_contexts, &tasks, &disk_bytes, &disk_files});
  }
  for (Limit* limit : enforced) {
    if (absl::EqualsIgnoreCase(name, limit->name())) return Annotate(limit->Set(text), name);
  }
  const auto append_name = [](std::string* out, const Limit* limit) { *out += limit->name(); };
  return Invalid("a ", roles.broker ? "broker" : "worker", " has no limit named ", name,
                 "; it has ", absl::StrJoin(enforced, ", ", append_name));
}

}  // namespace encke
