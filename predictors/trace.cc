#include "predictors/trace.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "predictors/csv.h"
#include "predictors/record.h"
#include "proto/names.h"

namespace encke::predictors {
namespace {

enum Column { kKernel, kDevice, kKind, kItems, kGroup, kBytesColumn, kScalars, kSeconds, kColumns };
constexpr std::array<absl::string_view, kColumns> kColumnNames = {
    "kernel", "device", "device_kind", "work_items", "group_size", "bytes", "scalars", "seconds"};
constexpr std::array<absl::string_view, 4> kAnswerNames = {"seconds", "low", "high", "basis"};
constexpr size_t kLongestName = 1000;
constexpr size_t kMaxShownBytes = 40;
constexpr size_t kHashDigits = 32;

std::string Quoted(absl::string_view cell) {
  return absl::StrCat("'", Printable(cell.substr(0, kMaxShownBytes)),
                      cell.size() > kMaxShownBytes ? "...'" : "'");
}

std::string ColumnName(absl::string_view cell) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(cell), {{" ", "_"}, {"-", "_"}});
}

// Column names contain no separator, so the first candidate in the header line is the right one.
char SeparatorOf(absl::string_view text) {
  const std::string start = absl::AsciiStrToLower(text.substr(0, 65536));
  for (const absl::string_view line : absl::StrSplit(start, absl::ByAnyChar("\r\n"))) {
    const size_t found = line.find_first_of(",;\t|");
    if (found != absl::string_view::npos && absl::StrContains(line, "kernel") &&
        absl::StrContains(line, "items")) {
      return line[found];
    }
  }
  return ',';
}

class Reader {
 public:
  Reader(Trace::Purpose purpose, char separator)
      : query_(purpose == Trace::Purpose::kQuery), decimal_comma_(separator != ',') {}

  absl::Status Take(Cells& cells, size_t line) {
    if (width_ == 0) return TakeHeader(cells);
    while (cells.size() > width_ && cells.back().empty()) cells.pop_back();
    if (cells.size() > width_ || cells.size() <= last_needed_) {
      return Invalid("the header has ", width_, " cells, and this line ", cells.size());
    }
    cells.resize(width_);
    ENCKE_TRY(ReadRow(cells, trace_.rows.emplace_back()));
    TraceRow& row = trace_.rows.back();
    // Letter case never tells two devices apart, but C allows that for two kernels.
    row.device = devices_.try_emplace(absl::AsciiStrToLower(row.device), row.device).first->second;
    const auto& [kernel, first_line] =
        kernels_.try_emplace(absl::AsciiStrToLower(row.kernel), row.kernel, line).first->second;
    if (kernel != row.kernel) {
      return Invalid("kernel ", Quoted(row.kernel), " differs only in letter case from ",
                     Quoted(kernel), " on line ", first_line,
                     "; spell them alike, or give one another name");
    }
    const auto& [kind, since] = kinds_.try_emplace(row.device, row.kind, line).first->second;
    if (kind != row.kind) {
      return Invalid("device ", Quoted(row.device), " is a ", schema::Name(row.kind),
                     " here, and a ", schema::Name(kind), " on line ", since);
    }
    if (query_) trace_.cells.push_back(Echoed(cells));
    return absl::OkStatus();
  }

  absl::StatusOr<Trace> Finish() && {
    if (width_ > 0) return std::move(trace_);
    return Invalid("line 1: there is no header; it is ", absl::StrJoin(kColumnNames, ","));
  }

 private:
  absl::Status TakeHeader(Cells& cells) {
    // A line with only one cell filled is a title above the table.
    if (std::ranges::count(cells, "") + 1 >= std::ssize(cells)) return absl::OkStatus();
    while (cells.back().empty()) cells.pop_back();
    Cells names(cells.size());
    std::ranges::transform(cells, names.begin(), ColumnName);
    for (int column = 0; column < kColumns; ++column) {
      const absl::string_view name = kColumnNames[column];
      const bool optional = column == kGroup || column == kBytesColumn || column == kScalars;
      const auto count = std::ranges::count(names, name);
      if (count > 1) return Invalid("the header has two columns named ", name);
      places_[column] = std::ranges::find(names, name) - names.begin();
      if (optional && count == 0) trace_.missing.emplace_back(name);
      if (optional || (query_ && column == kSeconds)) continue;
      if (count == 0) {
        return Invalid("the header has no column named ", name, "; it is ",
                       absl::StrJoin(kColumnNames, ","));
      }
      last_needed_ = std::max(last_needed_, places_[column]);
    }
    const auto known = [](const std::string& name) {
      return std::ranges::count(kColumnNames, name) > 0;
    };
    if (std::ranges::all_of(names, known)) trace_.missing.clear();
    for (size_t i = 0; i < names.size(); ++i) {
      if (std::ranges::count(kAnswerNames, names[i]) == 0) echoed_.push_back(i);
      if (known(names[i])) cells[i] = names[i];
    }
    width_ = cells.size();
    trace_.header = Echoed(cells);
    return absl::OkStatus();
  }

  Cells Echoed(const Cells& cells) const {
    Cells echoed;
    for (const size_t i : echoed_) echoed.push_back(cells[i]);
    return echoed;
  }

  absl::string_view Cell(const Cells& cells, Column column) const {
    return places_[column] < cells.size() ? cells[places_[column]] : absl::string_view();
  }

  absl::StatusOr<std::string> Name(const Cells& cells, Column column) const {
    const absl::string_view name = Cell(cells, column);
    if (!name.empty() && name.size() <= kLongestName && ValidUtf8(name) == name) {
      return std::string(name);
    }
    return Invalid(kColumnNames[column], " is ", Quoted(name), "; give a name of 1 to ",
                   kLongestName, " bytes, in UTF-8");
  }

  bool ReadReal(absl::string_view text, double& value) const {
    return absl::SimpleAtod(decimal_comma_ ? absl::StrReplaceAll(text, {{",", "."}}) : text,
                            &value);
  }

  // Accepts 4096.0 and 1E+06, as spreadsheets write. Refuses 4.000, which may mean four thousand.
  template <typename Integer>
  bool ReadInteger(absl::string_view text, Integer& value) const {
    if (absl::SimpleAtoi(text, &value)) return true;
    double real = 0;
    const bool grouped = text.size() > 4 && absl::StrContains(".,", text[text.size() - 4]);
    return !grouped && ReadReal(text, real) &&
           absl::SimpleAtoi(absl::StrFormat("%.0f", real), &value) && std::round(real) == real;
  }

  absl::StatusOr<uint64_t> Count(const Cells& cells, Column column) const {
    const absl::string_view text = Cell(cells, column);
    uint64_t count = 0;
    if (column != kItems && (text.empty() || ReadInteger(text, count))) return count;
    if (ReadInteger(text, count) && count > 0) return count;
    return Invalid(kColumnNames[column], " is ", Quoted(text),
                   "; give a positive whole number, with nothing between its digits");
  }

  absl::Status ReadRow(const Cells& cells, TraceRow& row) const {
    ENCKE_ASSIGN(row.kernel, Name(cells, kKernel));
    ENCKE_ASSIGN(row.device, Name(cells, kDevice));
    if (!v1::Device::Kind_Parse(absl::AsciiStrToUpper(Cell(cells, kKind)), &row.kind) ||
        row.kind == v1::Device::KIND_UNSPECIFIED) {
      return Invalid("device_kind is ", Quoted(Cell(cells, kKind)), "; give cpu, gpu or fpga");
    }
    ENCKE_ASSIGN(const uint64_t items, Count(cells, kItems));
    ENCKE_ASSIGN(const uint64_t group, Count(cells, kGroup));
    ENCKE_ASSIGN(const uint64_t bytes, Count(cells, kBytesColumn));
    row.workload.set_work_items(items);
    row.workload.set_group_size(group);
    row.workload.set_bytes(bytes);
    for (const auto word : absl::StrSplit(Cell(cells, kScalars), ' ', absl::SkipEmpty())) {
      int64_t scalar = 0;
      if (!ReadInteger(word, scalar) || row.workload.scalars_size() == kMaxScalars) {
        return Invalid("scalars is ", Quoted(Cell(cells, kScalars)), "; give up to ", kMaxScalars,
                       " whole numbers between spaces");
      }
      row.workload.add_scalars(scalar);
    }
    if (query_ ||
        (ReadReal(Cell(cells, kSeconds), row.seconds) && row.seconds > 0 && row.seconds <= 1e9)) {
      return absl::OkStatus();
    }
    return Invalid("seconds is ", Quoted(Cell(cells, kSeconds)),
                   "; give a positive number of at most 1e9, such as 0.0025");
  }

  const bool query_;
  const bool decimal_comma_;
  // 0 until the header has been read.
  size_t width_ = 0;
  std::array<size_t, kColumns> places_{};
  size_t last_needed_ = 0;
  std::vector<size_t> echoed_;
  // Each device's kind, and the line that first gave it.
  std::map<std::string, std::pair<v1::Device::Kind, size_t>> kinds_;
  // By their names in lower case: the first spelling, and for a kernel its line.
  std::map<std::string, std::string> devices_;
  std::map<std::string, std::pair<std::string, size_t>> kernels_;
  Trace trace_;
};

std::string Seconds(double seconds) { return absl::StrFormat("%.9g", seconds); }

std::string UnlessZero(uint64_t count) { return count == 0 ? "" : absl::StrCat(count); }

v1::Model EmptyModelOf(const TraceRow& row) {
  v1::Model model;
  const size_t at = row.kernel.rfind('@');
  const bool hashed = at != std::string::npos && row.kernel.size() - at - 1 == kHashDigits;
  model.set_kernel(hashed ? row.kernel.substr(at + 1) : row.kernel);
  model.set_kernel_name(hashed ? row.kernel.substr(0, at) : row.kernel);
  model.set_device(row.device);
  model.set_hardware(row.device);
  model.set_kind(row.kind);
  return model;
}

}  // namespace

absl::StatusOr<Trace> Trace::Parse(absl::string_view text, Purpose purpose) {
  const char separator = SeparatorOf(text);
  Reader reader(purpose, separator);
  ENCKE_TRY(SplitRecords(text, separator,
                         [&](Cells& record, size_t line) { return reader.Take(record, line); }));
  return std::move(reader).Finish();
}

std::string FormatAnswers(const Trace& query, std::span<const Prediction> predictions) {
  std::string text;
  Cells cells = query.header;
  for (const absl::string_view name : kAnswerNames) cells.emplace_back(name);
  AppendRecord(text, cells);
  for (size_t i = 0; i < predictions.size(); ++i) {
    const Prediction& answer = predictions[i];
    cells = query.cells[i];
    cells.insert(cells.end(), {Seconds(answer.seconds), Seconds(answer.low), Seconds(answer.high),
                               BasisName(answer.basis)});
    AppendRecord(text, cells);
  }
  return text;
}

std::vector<v1::Model> ModelsOf(std::span<const TraceRow> rows) {
  std::vector<v1::Model> models;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (const TraceRow& row : rows) {
    const auto [place, added] = places.try_emplace({KernelOf(row), row.device}, models.size());
    if (added) models.push_back(EmptyModelOf(row));
    Record(models[place->second], row.workload, row.seconds);
  }
  return models;
}

std::string KernelOf(const TraceRow& row) { return EmptyModelOf(row).kernel(); }

DeviceSpec DeviceSpecOf(const TraceRow& row) { return DeviceSpec::Of(EmptyModelOf(row)); }

std::string FormatTrace(std::span<const v1::Model> models) {
  std::string text = absl::StrJoin(kColumnNames, ",") + "\n";
  for (const v1::Model& model : models) {
    const bool hashed = model.kernel() != model.kernel_name();
    for (const v1::Model::Run& run : model.sample()) {
      if (run.unfinished()) continue;
      const v1::Workload& workload = run.workload();
      AppendRecord(
          text, {hashed ? model.kernel_name() + "@" + model.kernel() : model.kernel(),
                 model.hardware(), schema::Name(model.kind()), absl::StrCat(workload.work_items()),
                 UnlessZero(workload.group_size()), UnlessZero(workload.bytes()),
                 absl::StrJoin(workload.scalars(), " "), Seconds(run.seconds())});
    }
  }
  return text;
}

}  // namespace encke::predictors
