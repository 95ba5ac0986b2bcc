// The limits that an operator may set with --limit. docs/security.md says what each one counts.
#pragma once

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/time/time.h"
#include "base/units.h"

namespace encke {

class Limit {
 public:
  enum class Unit { kCount, kBytes, kMilliseconds };

  constexpr Limit(const char* name, Unit unit, uint64_t value, uint64_t maximum = INT64_MAX)
      : name_(name), unit_(unit), value_(value), maximum_(maximum) {}

  const char* name() const { return name_; }
  uint64_t value() const { return value_; }
  absl::Duration duration() const { return absl::Milliseconds(static_cast<int64_t>(value_)); }
  absl::Status Set(absl::string_view text);

  // "the limit source-bytes of 16 MiB".
  std::string Describe() const;
  // RESOURCE_EXHAUSTED, reading "WHAT AMOUNT, past the limit...; REMEDY", if `amount` is past it.
  absl::Status Check(absl::string_view what, uint64_t amount, absl::string_view remedy) const;

 private:
  std::string Format(uint64_t amount) const;

  const char* name_;
  Unit unit_;
  uint64_t value_;
  uint64_t maximum_;
};

struct Limits {
  using enum Limit::Unit;
  static constexpr uint64_t kMinuteMs = 60'000;

  // Limits that a broker enforces.
  Limit source_bytes{"source-bytes", kBytes, 16 * kMiB, 16 * kMiB};
  Limit header_bytes{"header-bytes", kBytes, 8 * kMiB, 16 * kMiB};
  Limit source_files{"source-files", kCount, 1024, 1024};
  Limit include_depth{"include-depth", kCount, 64, 200};
  Limit read_time{"read-time", kMilliseconds, kMinuteMs, 2 * kMinuteMs};
  Limit read_memory{"read-memory", kBytes, 2 * kGiB};
  Limit arguments{"arguments", kCount, 1024};
  Limit tuple_bytes{"tuple-bytes", kBytes, 48 * kMiB, 48 * kMiB};
  Limit request_fields{"request-fields", kCount, 2'000'000};
  Limit search_fields{"search-fields", kCount, 4'000'000};
  // Limits that a broker enforces for each user.
  Limit user_job_waits{"user-job-waits", kCount, 1'000'000};
  Limit user_holders{"user-holders", kCount, 4096};
  Limit user_contexts{"user-contexts", kCount, 256};
  Limit user_new_kernels{"user-new-kernels", kCount, 128};
  Limit user_kernel_waits{"user-kernel-waits", kCount, 16384};
  // Limits that a broker enforces for each client.
  Limit user_jobs{"user-jobs", kCount, 250'000};
  Limit user_space_bytes{"user-space-bytes", kBytes, 384 * kMiB};
  Limit user_buffer_bytes{"user-buffer-bytes", kBytes, 256 * kGiB};
  Limit user_store_files{"user-store-files", kCount, 1'000'000};
  Limit user_transfers{"user-transfers", kCount, 192, 256};
  Limit user_streams{"user-streams", kCount, 2048};
  Limit user_waits{"user-waits", kCount, 1024};
  Limit user_wait_bytes{"user-wait-bytes", kBytes, 128 * kMiB};
  Limit user_unread_bytes{"user-unread-bytes", kBytes, 256 * kMiB};
  // Limits that a worker enforces.
  Limit build_time{"build-time", kMilliseconds, 10 * kMinuteMs};
  Limit build_memory{"build-memory", kBytes, 8 * kGiB};
  Limit gpu_idle_time{"gpu-idle-time", kMilliseconds, kMinuteMs};
  Limit printf_bytes{"printf-bytes", kBytes, 1 * kMiB, 16 * kMiB};
  Limit device_contexts{"device-contexts", kCount, 32};
  Limit tasks{"tasks", kCount, DefaultTasks()};
  Limit disk_bytes{"disk-bytes", kBytes, 4 * kGiB};
  Limit disk_files{"disk-files", kCount, 20'000};

  // Setting a limit that none of the process's roles enforces is an error.
  struct Roles {
    bool broker = false;
    bool worker = false;
  };
  absl::Status Set(absl::string_view name, absl::string_view text, Roles roles);

 private:
  static uint64_t DefaultTasks();
};

}  // namespace encke
