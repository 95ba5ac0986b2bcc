#include "worker/devices/verifier.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/disk.h"
#include "base/files.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/status.h"
#include "proto/runtimes.h"
#include "worker/devices/known_answers.h"
#include "worker/executors/builtin_kernels.h"

namespace encke::worker {
namespace {

constexpr int kMaxVerdicts = 64;
constexpr char kIntelTarget[] = "CL_CONFIG_CPU_TARGET_ARCH";

bool IsEmulator(const v1::Device& device) { return absl::StrContains(device.name(), "Emulation"); }

// The environment settings to try, in order of preference. The empty setting changes nothing.
std::vector<std::string> CandidateSettings(const v1::Device& device, const v1::Runtime& runtime) {
  std::vector<std::string> settings = {""};
#ifdef __x86_64__
  if (runtime.platform().starts_with("Intel(R)") &&
      (device.kind() == v1::Device::CPU || IsEmulator(device))) {
    const auto add = [&](const char* target) {
      settings.push_back(absl::StrCat(kIntelTarget, "=", target));
    };
    if (__builtin_cpu_supports("avx2")) add("core-avx2");
    add("corei7");
    // On other makers' CPUs the default target is a guess that tests cannot prove, so try it last.
    if (!__builtin_cpu_is("intel") && std::getenv(kIntelTarget) == nullptr) {
      std::ranges::rotate(settings, settings.begin() + 1);
    }
  }
#endif
  return settings;
}

void PutSetting(const std::string& setting, ExecutorLauncher& launcher) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(setting, absl::MaxSplits('=', 1));
  launcher.environment[parts.first] = parts.second;
}

// Runs the known-answer kernels under one setting.
class SettingTest {
 public:
  SettingTest(ExecutorLauncher launcher, const v1::Runtime& runtime, std::filesystem::path folder,
              Task& task)
      : launcher_(std::move(launcher)),
        runtime_(runtime),
        folder_(std::move(folder)),
        task_(task) {}

  absl::StatusOr<internal::Verdict> Run(const std::string& setting) && {
    internal::Verdict verdict;
    if (!setting.empty()) {
      verdict.add_settings(setting);
      PutSetting(setting, launcher_);
    }
    if (runtime_.api() != v1::API_OPENCL) {
      ENCKE_TRY(StartExecutor());
      ENCKE_TRY(Probe(*executor_, runtime_, task_));
      return verdict;
    }
    const auto has = [&](const char* defect) {
      return std::ranges::count(verdict.defects(), defect, &v1::Defect::name) > 0;
    };
    for (const KnownAnswer& known : KnownAnswers()) {
      if (known.defect == nullptr) {
        ENCKE_TRY(Check(known, false));
      } else if (!has(known.defect) && !Check(known, false).ok()) {
        verdict.add_defects()->set_name(known.defect);
      }
    }
    // An optimiser turns the other unsafe shapes into conditional barriers.
    if (has(schema::kConditionalBarrier) && !has(schema::kBarrierFlow)) {
      verdict.add_defects()->set_name(schema::kBarrierFlow);
    }
    for (v1::Defect& defect : *verdict.mutable_defects()) TryWorkaround(defect);
    ENCKE_TRY(disk_error_);
    return verdict;
  }

 private:
  absl::Status StartExecutor() {
    if (executor_ != nullptr && !executor_->needs_replacing()) return absl::OkStatus();
    executor_.reset();
    ENCKE_ASSIGN(executor_, ExecutorProcess::Start(launcher_, folder_));
    return absl::OkStatus();
  }

  absl::Status Check(const KnownAnswer& known, bool with_workaround) {
    if (task_.recalled()) return absl::CancelledError("the worker is stopping");
    ENCKE_TRY(disk_error_);
    absl::Status status = StartExecutor();
    if (status.ok()) status = RunKnownAnswer(known, with_workaround, runtime_, *executor_, task_);
    if (MentionsFullDisk(status.message())) disk_error_ = status;
    return status;
  }

  void TryWorkaround(v1::Defect& defect) {
    for (const KnownAnswer& known : KnownAnswers()) {
      if (known.defect == nullptr || known.defect != defect.name()) continue;
      if (known.workaround == nullptr || !Check(known, true).ok()) return defect.clear_workaround();
      defect.set_workaround(known.workaround);
    }
  }

  ExecutorLauncher launcher_;
  const v1::Runtime& runtime_;
  const std::filesystem::path folder_;
  Task& task_;
  std::unique_ptr<ExecutorProcess> executor_;
  // A kernel that fails on a full disk shows no defect, so the test then gives no verdict.
  absl::Status disk_error_;
};

absl::StatusOr<internal::Verdict> FindVerdict(const FoundDevice& found, int index,
                                              const std::filesystem::path& folder, Task& task) {
  const v1::Runtime& runtime = found.device.runtimes(index);
  absl::Status first_error;
  for (const std::string& setting : CandidateSettings(found.device, runtime)) {
    absl::StatusOr<internal::Verdict> verdict =
        SettingTest(found.launchers[index], runtime, folder, task).Run(setting);
    if (task.recalled()) return absl::CancelledError("the worker is stopping");
    // A full disk says nothing against this setting, so it is no reason to try the next.
    if (verdict.ok() || MentionsFullDisk(verdict.status().message())) return verdict;
    first_error.Update(verdict.status());
  }
  return Annotate(first_error, "a known-answer kernel failed");
}

std::string VerdictKey(const v1::Device& device, const v1::Runtime& runtime) {
  return Digest(absl::StrJoin({device.name(), runtime.platform(), runtime.driver(),
                               schema::CompilerVariables(), KnownAnswersDigest()},
                              "\n"));
}

// A damaged verdict could hide a defect, so the file's first line has a checksum.
std::string VerdictsHeader(absl::string_view body) {
  return absl::StrCat("encke-verdicts 1 ", Digest(body), "\n");
}

}  // namespace

// A file that is damaged or of another version counts as empty, and its tests are run again.
Verifier::Verifier(const std::filesystem::path& folder) : folder_(folder) {
  const std::string content = ReadFile(folder / "verdicts", 1 * kMiB).value_or("");
  const std::string body = content.substr(content.find('\n') + 1);
  if (!content.starts_with(VerdictsHeader(body)) || !saved_.ParseFromString(body)) saved_.Clear();
}

void Verifier::SaveVerdict(const internal::Verdict& verdict) {
  if (saved_.verdicts_size() >= kMaxVerdicts) saved_.mutable_verdicts()->DeleteSubrange(0, 1);
  *saved_.add_verdicts() = verdict;
  const std::string body = saved_.SerializeAsString();
  const absl::Status status = WriteFile(folder_ / "verdicts", VerdictsHeader(body) + body);
  if (!status.ok()) Log("the next start must verify the runtimes again: ", status.message());
}

bool Verifier::CanVerify(const v1::Device& device, int runtime) {
  return device.runtimes(runtime).cannot_build().empty() &&
         (device.kind() != v1::Device::FPGA || IsEmulator(device));
}

absl::Status Verifier::VerifyRuntime(FoundDevice& found, int runtime, Task& task) {
  v1::Runtime& described = *found.device.mutable_runtimes(runtime);
  const std::string key = VerdictKey(found.device, described);
  const auto find = [&] {
    return std::ranges::find(saved_.verdicts(), key, &internal::Verdict::key);
  };
  if (find() == saved_.verdicts().end()) {
    ENCKE_ASSIGN(internal::Verdict verdict,
                 FindVerdict(found, runtime, folder_ / "known-answers", task));
    verdict.set_key(key);
    SaveVerdict(verdict);
  }
  const internal::Verdict& verdict = *find();
  *described.mutable_settings() = verdict.settings();
  for (const std::string& setting : verdict.settings())
    PutSetting(setting, found.launchers[runtime]);
  described.mutable_defects()->MergeFrom(verdict.defects());
  if (schema::DefectOf(described, schema::kWideIds) != nullptr) {
    described.set_max_work_items(schema::kNarrowIdItems);
  }
  return absl::OkStatus();
}

void Verifier::Verify(FoundDevice& found, Task& task) {
  int failed = 0;
  for (int index = 0; index < found.device.runtimes_size(); ++index) {
    v1::Runtime& runtime = *found.device.mutable_runtimes(index);
    if (!CanVerify(found.device, index)) {
      // Without a test, the runtime cannot be trusted with ids of 2^31 or more.
      if (runtime.api() == v1::API_OPENCL) runtime.set_max_work_items(schema::kNarrowIdItems);
      continue;
    }
    const std::string name = absl::StrCat(found.fingerprint, " ", index);
    const absl::Status status = VerifyRuntime(found, index, task);
    if (status.ok()) {
      failures_.erase(name);
      continue;
    }
    runtime.set_cannot_build(failures_.try_emplace(name, status.message()).first->second);
    if (++failed == found.device.runtimes_size()) {
      found.device.set_state_reason(runtime.cannot_build());
    }
  }
}

}  // namespace encke::worker
