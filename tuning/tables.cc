#include "tuning/tables.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "base/text.h"
#include "predictors/csv.h"
#include "tuning/space.h"

namespace encke::tuning {
namespace {

using predictors::Cells;

constexpr size_t kMaxDevices = 1000;

// Names have no separator, so the first one in the file is the right one.
char FirstSeparator(absl::string_view text) {
  const size_t found = text.find_first_of(",;\t|");
  return found == absl::string_view::npos ? ',' : text[found];
}

absl::Status FitToWidth(Cells& cells, size_t width) {
  while (cells.size() > width && cells.back().empty()) cells.pop_back();
  if (cells.size() > width)
    return Invalid("the header has ", width, " cells, and this line ", cells.size());
  cells.resize(width);
  return absl::OkStatus();
}

std::string KeyOf(std::span<const uint32_t> positions) {
  return {reinterpret_cast<const char*>(positions.data()), positions.size_bytes()};
}

// An exact match comes first, since two macros may differ only in letter case.
absl::StatusOr<size_t> ColumnOf(const Cells& header, const std::string& name) {
  auto found = std::ranges::find(header, name);
  if (found == header.end()) {
    found = std::ranges::find_if(
        header, [&](const auto& cell) { return absl::EqualsIgnoreCase(cell, name); });
  }
  if (found == header.end()) return Invalid("there is no column named ", Printable(name));
  return found - header.begin();
}

}  // namespace

absl::Status SearchTables::AddConfiguration(const Cells& cells) {
  if (table_.size() == kMaxConfigurations) {
    return Invalid("a space has at most ", kMaxConfigurations, " configurations");
  }
  const size_t row = table_.size();
  for (size_t i = 0; i < cells.size(); ++i) {
    if (cells[i].empty()) return Invalid(Printable(names_[i]), " has no value");
    const auto [known, is_new] = positions_[i].try_emplace(cells[i], table_.values[i].size());
    if (is_new) table_.values[i].push_back(cells[i]);
    table_.cells.push_back(known->second);
  }
  if (!rows_.emplace(KeyOf(std::span(table_.cells).last(cells.size())), row).second) {
    table_.cells.resize(row * cells.size());
  }
  return absl::OkStatus();
}

absl::StatusOr<SearchTables> SearchTables::ReadSpace(absl::string_view text) {
  SearchTables tables;
  const auto take = [&](Cells& cells, size_t /*line*/) {
    if (!tables.names_.empty()) {
      ENCKE_TRY(FitToWidth(cells, tables.names_.size()));
      return tables.AddConfiguration(cells);
    }
    while (cells.back().empty()) cells.pop_back();
    tables.names_ = cells;
    tables.positions_.resize(cells.size());
    tables.table_.values.resize(cells.size());
    return absl::OkStatus();
  };
  ENCKE_TRY(predictors::SplitRecords(text, FirstSeparator(text), take));
  if (tables.table_.size() > 0) return tables;
  return Invalid("it needs a header that names the parameters, and a row for each configuration");
}

absl::Status SearchTables::AddRun(const Cells& cells, bool decimal_comma) {
  std::vector<uint32_t> positions;
  for (const auto& known : positions_) {
    const auto found = known.find(cells[positions.size()]);
    positions.push_back(found != known.end() ? found->second : UINT32_MAX);
  }
  const auto row = rows_.find(KeyOf(positions));
  if (row == rows_.end()) return Invalid("the space has no such configuration");
  Observation run{row->second};
  if (const std::string& text = cells.back(); !text.empty()) {
    double seconds = 0;
    if (!absl::SimpleAtod(decimal_comma ? absl::StrReplaceAll(text, {{",", "."}}) : text,
                          &seconds) ||
        !std::isfinite(seconds) || seconds < 0) {
      return Invalid("seconds is '", Printable(text), "'; give a time, or nothing for a failure");
    }
    run.time = seconds;
  }
  const std::string device = absl::AsciiStrToLower(cells[names_.size()]);
  if (device.empty()) return Invalid("the run has no device");
  const size_t index = std::ranges::find(devices_, device) - devices_.begin();
  if (index == kMaxDevices) return Invalid("a history has at most ", kMaxDevices, " devices");
  if (index == devices_.size()) devices_.push_back(device), histories_.emplace_back();
  histories_[index].push_back(run);
  return absl::OkStatus();
}

absl::Status SearchTables::ReadHistory(absl::string_view text) {
  const char separator = FirstSeparator(text);
  Cells wanted = names_;
  wanted.insert(wanted.end(), {"device", "seconds"});
  std::vector<size_t> columns;
  size_t width = 0;
  const auto take = [&](Cells& cells, size_t /*line*/) -> absl::Status {
    if (width == 0) {
      width = cells.size();
      for (const std::string& name : wanted) {
        ENCKE_ASSIGN(columns.emplace_back(), ColumnOf(cells, name));
      }
      return absl::OkStatus();
    }
    ENCKE_TRY(FitToWidth(cells, width));
    for (size_t i = 0; i < columns.size(); ++i) wanted[i] = cells[columns[i]];
    return AddRun(wanted, /*decimal_comma=*/separator != ',');
  };
  return predictors::SplitRecords(text, separator, take);
}

absl::StatusOr<Cells> SearchTables::Suggest(const std::string& device, uint64_t seed) const {
  History own;
  std::vector<History> others;
  for (size_t i = 0; i < devices_.size(); ++i) {
    (absl::EqualsIgnoreCase(devices_[i], device) ? own : others.emplace_back()) = histories_[i];
  }
  std::vector<bool> tried(table_.size());
  for (const Observation& run : own) tried[run.row] = true;
  std::vector<size_t> untried;
  for (size_t row = 0; row < tried.size(); ++row) {
    if (!tried[row]) untried.push_back(row);
  }
  if (untried.empty()) return absl::OutOfRangeError("the device has tried every configuration");
  const size_t row = tuning::Suggest(table_, untried, own, others, seed);
  Cells cells;
  for (const Cells& values : table_.values) {
    cells.push_back(values[table_.cells[row * names_.size() + cells.size()]]);
  }
  return cells;
}

}  // namespace encke::tuning
