#include "worker/control/model_store.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "encke/internal/worker_state.pb.h"
#include "predictors/record.h"
#include "proto/runtimes.h"
#include "proto/schema.h"

namespace encke::worker {
namespace {

constexpr size_t kMaxModels = 1024;
constexpr size_t kMaxCalibrations = 64;
constexpr size_t kMaxKernelNameBytes = 256;
constexpr uint64_t kMaxFileBytes = 256 * kMiB;
constexpr absl::string_view kModelsFormat = "encke-models ";
constexpr int kModelsVersion = 1;
// A model that was written this recently is left for the background thread to write again.
constexpr absl::Duration kMinWriteInterval = absl::Milliseconds(20);
constexpr auto kFlushDelay = std::chrono::milliseconds(250);
constexpr absl::Duration kSaveEvery = absl::Seconds(1);

// DATA_LOSS if the file is damaged.
absl::StatusOr<internal::SavedModels> ReadModels(const std::filesystem::path& file) {
  ENCKE_ASSIGN(const std::string content, ReadFile(file, kMaxFileBytes));
  absl::string_view rest = content;
  int version = 0;
  const bool known = absl::ConsumePrefix(&rest, kModelsFormat) && absl::StrContains(rest, '\n') &&
                     absl::SimpleAtoi(rest.substr(0, rest.find('\n')), &version);
  if (known && version > kModelsVersion) {
    return absl::FailedPreconditionError(absl::StrCat(
        file.string(), " is from a newer release; use that, or remove it to learn afresh"));
  }
  rest.remove_prefix(rest.find('\n') + 1);
  internal::SavedModels stored;
  const auto is_valid = [](const v1::Model& model) { return predictors::CheckModel(model).ok(); };
  if (known && stored.ParseFromArray(rest.data(), static_cast<int>(rest.size())) &&
      std::ranges::all_of(stored.models(), is_valid)) {
    return stored;
  }
  return absl::DataLossError(absl::StrCat(file.string(), " is damaged"));
}

}  // namespace

ModelStore::~ModelStore() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  woken_.notify_one();
}

absl::Status ModelStore::Load() {
  std::error_code error;
  absl::StatusOr<internal::SavedModels> stored =
      std::filesystem::exists(file_, error) ? ReadModels(file_) : internal::SavedModels();
  if (absl::IsDataLoss(stored.status())) {
    std::filesystem::rename(file_, file_.string() + ".damaged", error);
    Log(stored.status().message(), "; it is kept as models.damaged, and learning starts afresh");
    stored = internal::SavedModels();
  }
  ENCKE_TRY(stored.status());
  for (v1::Model& model : *stored->mutable_models()) {
    model.set_built(false);
    Touch(model.kernel(), model.device()).model.Swap(&model);
  }
  calibrations_.insert(stored->calibrations().begin(), stored->calibrations().end());
  flusher_ = std::jthread([this] { FlushLoop(); });
  return absl::OkStatus();
}

void ModelStore::Announce() {
  const std::lock_guard lock(mutex_);
  announced_ = true;
  for (History& history : histories_) Write(history);
}

void ModelStore::Pause() {
  const std::lock_guard lock(mutex_);
  announced_ = false;
}

void ModelStore::WriteChanged() {
  const std::lock_guard lock(mutex_);
  for (History& history : histories_) {
    if (history.changed) Write(history);
  }
}

// Evicts the least recently run model if need be. The broker keeps that tuple while it has room.
ModelStore::History& ModelStore::Touch(const std::string& kernel, const std::string& device) {
  const auto [entry, added] = history_by_key_.try_emplace(schema::ModelKey(kernel, device));
  if (added) entry->second = histories_.emplace(histories_.end());
  histories_.splice(histories_.end(), histories_, entry->second);
  if (histories_.size() > kMaxModels) {
    const v1::Model& oldest = histories_.front().model;
    history_by_key_.erase(schema::ModelKey(oldest.kernel(), oldest.device()));
    histories_.pop_front();
  }
  return histories_.back();
}

void ModelStore::Record(const Run& run) {
  const std::string hardware = schema::Hardware(run.device);
  const std::lock_guard lock(mutex_);
  History& history = Touch(run.kernel, run.device.id());
  v1::Model& model = history.model;
  if (model.hardware() != hardware) {
    model.Clear();
    model.set_kernel(run.kernel);
    model.set_kernel_name(ValidUtf8(run.kernel_name.substr(0, kMaxKernelNameBytes)));
    model.set_device(run.device.id());
    model.set_hardware(hardware);
    model.set_kind(run.device.kind());
  }
  if (run.calibration) *model.mutable_calibration() = *run.calibration;
  predictors::Record(model, run.workload, run.seconds, run.estimate, run.unfinished);
  const bool built =
      run.preparation && predictors::RecordPreparation(model, run.workload, *run.preparation);
  history.changed = true;
  if (built || Now() - history.written_at > kMinWriteInterval) Write(history);
  NoteUnsaved();
}

void ModelStore::ForgetBuilds(const std::string& device) {
  const std::lock_guard lock(mutex_);
  for (History& history : histories_) {
    if (!history.model.built() || history.model.device() != device) continue;
    history.model.set_built(false);
    Write(history);
  }
}

std::optional<v1::Calibration> ModelStore::CalibrationOf(const std::string& hardware) {
  const std::lock_guard lock(mutex_);
  const auto found = calibrations_.find(hardware);
  if (found == calibrations_.end()) return std::nullopt;
  return found->second;
}

void ModelStore::SetCalibration(const std::string& hardware, const v1::Calibration& calibration) {
  const std::lock_guard lock(mutex_);
  // Most of the old calibrations are for drivers that have since been replaced.
  if (calibrations_.size() >= kMaxCalibrations) calibrations_.clear();
  calibrations_[hardware] = calibration;
  NoteUnsaved();
}

void ModelStore::Write(History& history) {
  if (!announced_) return;
  history.changed = false;
  history.written_at = Now();
  const v1::Model& model = history.model;
  v1::Transaction transaction;
  v1::Tuple& tuple = schema::AddPut(transaction, schema::kModel,
                                    schema::ModelKey(model.kernel(), model.device()), model);
  schema::SetField(tuple, "device", model.device());
  session_.Write(std::move(transaction));
}

void ModelStore::NoteUnsaved() {
  if (!std::exchange(unsaved_, true)) woken_.notify_one();
}

void ModelStore::FlushLoop() {
  absl::Time saved_at = absl::InfinitePast();
  std::unique_lock lock(mutex_);
  while (true) {
    woken_.wait(lock, [this] { return stopping_ || unsaved_; });
    const bool last = woken_.wait_for(lock, kFlushDelay, [this] { return stopping_; });
    const bool due = unsaved_ && (last || Now() - saved_at > kSaveEvery);
    lock.unlock();
    if (!last) WriteChanged();
    if (due) {
      Save();
      saved_at = Now();
    }
    if (last) return;
    lock.lock();
  }
}

void ModelStore::Save() {
  internal::SavedModels saved;
  {
    const std::lock_guard lock(mutex_);
    unsaved_ = false;
    for (const History& history : histories_) *saved.add_models() = history.model;
    saved.mutable_calibrations()->insert(calibrations_.begin(), calibrations_.end());
  }
  const absl::Status status = WriteFileDurably(
      file_, absl::StrCat(kModelsFormat, kModelsVersion, "\n", saved.SerializeAsString()));
  if (!status.ok()) Log("cannot save the models, which a restart would lose: ", status.message());
}

}  // namespace encke::worker
