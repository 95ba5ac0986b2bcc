// Reads and writes runs as CSV:
// kernel,device,device_kind,work_items,group_size,bytes,scalars,seconds.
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
  // Optional columns that the header lacks, listed only if it has unknown ones, as from a typo.
  std::vector<std::string> missing;
  // For a query: its column names and each row's cells, without the columns that an answer adds.
  std::vector<std::string> header;
  std::vector<std::vector<std::string>> cells;
};

// Repeats the query, with the columns seconds, low, high and basis added.
std::string FormatAnswers(const Trace& query, std::span<const Prediction> predictions);

// One model for each kernel and device. The device's name is its `hardware`. Rows are oldest first.
std::vector<v1::Model> ModelsOf(std::span<const TraceRow> rows);
std::string KernelOf(const TraceRow& row);
DeviceSpec DeviceSpecOf(const TraceRow& row);

// Lists the finished runs. A kernel with a source is NAME@HASH, and a device is named by hardware.
std::string FormatTrace(std::span<const v1::Model> models);

}  // namespace encke::predictors
