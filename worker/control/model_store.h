// The worker's performance models, which it publishes as `model` tuples, and its calibrations. A
// file keeps both across restarts. Thread-safe.
#pragma once

#include <condition_variable>
#include <filesystem>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "encke/v1/job.pb.h"
#include "predictors/builds.h"
#include "worker/control/broker_session.h"

namespace encke::worker {

class ModelStore {
 public:
  ModelStore(BrokerSession& session, std::filesystem::path file)
      : session_(session), file_(std::move(file)) {}
  // Saves what has changed.
  ~ModelStore();

  // Refuses a file from a newer release, and sets a damaged one aside.
  absl::Status Load();

  // Writes every model's tuple, and then each change until Pause.
  void Announce();
  void Pause();
  // Writes now the changed models that are waiting for the background thread.
  void WriteChanged();

  struct Run {
    const v1::Device& device;
    const std::optional<v1::Calibration>& calibration;
    const std::string& kernel;
    const std::string& kernel_name;
    const v1::Estimate& estimate;
    const v1::Workload& workload;
    double seconds = 0;
    // The run was stopped before its end.
    bool unfinished = false;
    // Set only for a job that has finished. A context's builds do not serve later jobs.
    std::optional<predictors::Preparation> preparation;
  };
  void Record(const Run& run);
  // Call when one of the device's executors stops, since its built kernels go with it.
  void ForgetBuilds(const std::string& device);

  std::optional<v1::Calibration> CalibrationOf(const std::string& hardware);
  void SetCalibration(const std::string& hardware, const v1::Calibration& calibration);

 private:
  struct History {
    v1::Model model;
    absl::Time written_at = absl::InfinitePast();
    bool changed = false;
  };
  // Least recently run first.
  using Histories = std::list<History>;

  History& Touch(const std::string& kernel, const std::string& device);
  void Write(History& history);
  void NoteUnsaved();
  void FlushLoop();
  void Save();

  BrokerSession& session_;
  const std::filesystem::path file_;
  std::mutex mutex_;
  std::condition_variable woken_;
  bool announced_ = false;
  bool unsaved_ = false;
  bool stopping_ = false;
  Histories histories_;
  absl::flat_hash_map<std::string, Histories::iterator> history_by_key_;
  std::map<std::string, v1::Calibration> calibrations_;
  std::jthread flusher_;
};

}  // namespace encke::worker
