// Runs as CSV: kernel,device,device_kind,work_items,group_size,bytes,scalars,seconds.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "encke/v1/model.pb.h"
#include "predictors/model_set.h"

namespace encke::predictors {

inline constexpr uint64_t kMaxTraceBytes = uint64_t{256} << 20;

struct TraceRow {
  std::string kernel;
  std::string device;
  v1::Device::Kind kind = v1::Device::KIND_UNSPECIFIED;
  v1::Workload workload;
  double seconds = 0;
};

struct Trace {
  enum class Purpose { kHistory, kQuery };
  // An error names the line. A query needs no `seconds`.
  static absl::StatusOr<Trace> Parse(absl::string_view text, Purpose purpose);

  std::vector<TraceRow> rows;
  // Optional columns that the header lacks, if it has others that may be meant for them.
  std::vector<std::string> missing;
  // For a query: the names of its columns and each row's cells, but for those of an answer.
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> cells;
};

// The query again, with seconds, low, high and basis.
std::string FormatAnswers(const Trace& query, std::span<const Prediction> predictions);

// One for each kernel and device, which is its `hardware`. Later rows are later runs.
std::vector<v1::Model> ModelsOf(std::span<const TraceRow> rows);
std::string KernelOf(const TraceRow& row);
DeviceSpec DeviceSpecOf(const TraceRow& row);

// The runs that finished. A kernel with a source is NAME@HASH, and a device is its hardware.
std::string FormatTrace(std::span<const v1::Model> models);

}  // namespace encke::predictors
