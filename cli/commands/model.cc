// `encke model` shows, exports and imports the run-time models, predicts from a trace of runs,
// and suggests a configuration from a table of them.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "base/files.h"
#include "cli/commands/common.h"
#include "cli/output/tuning_summary.h"
#include "predictors/csv.h"
#include "predictors/model_set.h"
#include "predictors/trace.h"
#include "tuning/tables.h"

namespace encke::cli {
namespace {

using predictors::Trace;

constexpr char kTraceFooter[] = R"(A trace is CSV, with the oldest run first:
  kernel,device,device_kind,work_items,group_size,bytes,scalars,seconds
  matmul,a100,gpu,262144,256,3145728,512 512 512,0.00011)";

struct ModelFlags {
  std::string kernel;
  std::string file;
  std::string history;
  std::string query;
  std::string space;
  std::string device;
  OptionalText seed;
};

std::string ModelsTable(const std::vector<v1::ModelSummary>& models) {
  if (models.empty()) return "No models. Each kernel gets one when it first runs on a device.\n";
  std::vector<Row> rows = {{"KERNEL", "HASH", "DEVICE", "RUNS", "SAMPLES", "ERROR", "GROWS WITH"}};
  for (const v1::ModelSummary& summary : models) {
    const v1::Model& model = summary.model();
    const bool hashed = model.kernel() != model.kernel_name();
    const bool imported = model.device().starts_with("imported:");
    rows.push_back({model.kernel_name(), hashed ? model.kernel().substr(0, 8) : "-",
                    imported
                        ? model.hardware().substr(0, model.hardware().find('|')) + " (imported)"
                        : model.device(),
                    absl::StrCat(model.runs()), absl::StrCat(model.sample_size()),
                    absl::StrFormat("%.1f%%", 100 * summary.recent_error()), summary.law()});
  }
  return FormatTable(rows);
}

Json ModelObject(const v1::ModelSummary& summary) {
  const v1::Model& model = summary.model();
  return {{"kernel", model.kernel_name()},
          {"hash", OrNull(model.kernel() == model.kernel_name() ? "" : model.kernel())},
          {"device", model.device()},
          {"hardware", model.hardware()},
          {"kind", NameOf(model.kind())},
          {"runs", model.runs()},
          {"samples", model.sample_size()},
          {"recent_error", summary.recent_error()},
          {"law", summary.law()},
          {"total_seconds", model.total_seconds()},
          {"build_seconds", model.build_seconds()},
          {"reconfigure_seconds",
           model.has_reconfigure_seconds() ? Json(model.reconfigure_seconds()) : Json()}};
}

Json PredictionObject(const predictors::Prediction& prediction) {
  return {{"seconds", prediction.seconds},
          {"low", prediction.low},
          {"high", prediction.high},
          {"basis", predictors::BasisName(prediction.basis)}};
}

absl::StatusOr<Trace> ReadTrace(const std::string& file, Trace::Purpose purpose) {
  ENCKE_ASSIGN(const std::string text, ReadFile(file, predictors::kMaxTraceBytes));
  absl::StatusOr<Trace> trace = Trace::Parse(text, purpose);
  ENCKE_TRY(Annotate(trace.status(), file));
  for (const std::string& column : trace->missing) {
    PrintStderr(absl::StrCat(file, " has no column named ", column, ", so it is taken as empty\n"));
  }
  return trace;
}

// Replaces each kernel name in the query with the hash that the history has for it, and warns about
// devices, kernels and scalars that the history does not match.
void MatchQuery(const std::vector<v1::Model>& models, Trace& query) {
  std::map<std::string, std::map<std::string, const v1::Model*>> kernels;
  // Both are by names in lower case, since no two in one trace differ only by that.
  std::map<std::string, std::string> devices;
  for (const v1::Model& model : models) {
    for (const std::string& name : {model.kernel_name(), model.kernel()}) {
      kernels[absl::AsciiStrToLower(name)][model.kernel()] = &model;
    }
    devices[absl::AsciiStrToLower(model.hardware())] = model.hardware();
  }
  std::set<std::string> warnings;
  for (predictors::TraceRow& row : query.rows) {
    if (const auto device = devices.find(absl::AsciiStrToLower(row.device));
        device != devices.end()) {
      row.device = device->second;
    } else {
      warnings.insert("has no device '" + row.device + "'");
    }
    const auto found = kernels.find(absl::AsciiStrToLower(predictors::KernelOf(row)));
    if (found == kernels.end() || found->second.size() > 1) {
      warnings.insert(absl::StrCat(found == kernels.end() ? "has no" : "has more than one",
                                   " kernel '", row.kernel, "', so its times are guesses"));
      continue;
    }
    const v1::Model& model = *found->second.begin()->second;
    if (const int count = model.sample(0).workload().scalars_size();
        count != row.workload.scalars_size()) {
      warnings.insert(absl::StrCat("of '", row.kernel, "' has ", Counted(count, "scalar"),
                                   ", and the query has ", row.workload.scalars_size()));
    }
    row.kernel = model.kernel();
  }
  for (const std::string& warning : warnings) PrintStderr(OneLine("The history " + warning) + "\n");
}

// `kernel` is a name, or else the start of a hash. The result is sorted by kernel and device.
absl::StatusOr<std::vector<v1::ModelSummary>> ChosenModels(client::Client& pool,
                                                           const std::string& kernel) {
  ENCKE_ASSIGN(std::vector<v1::ModelSummary> models, pool.ListModels());
  const auto is_named = [&](const v1::ModelSummary& one) {
    return one.model().kernel_name() == kernel;
  };
  const bool by_name = std::ranges::any_of(models, is_named);
  std::erase_if(models, [&](const v1::ModelSummary& one) {
    return by_name ? !is_named(one) : !one.model().kernel().starts_with(kernel);
  });
  if (models.empty() && !kernel.empty()) {
    return Invalid("there is no model of '", kernel, "'; `encke model show` lists them");
  }
  // Imported models come first, since their runs are older than this pool's own.
  std::ranges::sort(models, {}, [](const v1::ModelSummary& one) {
    const v1::Model& model = one.model();
    return std::tuple(model.kernel_name(), model.kernel(), !model.device().starts_with("imported:"),
                      model.hardware(), model.device());
  });
  return models;
}

Outcome ShowModels(const CommonFlags& common, const ModelFlags& flags) {
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(std::vector<v1::TuningModel> tuned, pool.ListTuningModels());
  std::erase_if(tuned, [&](const v1::TuningModel& one) {
    return !flags.kernel.empty() && one.kernel_name() != flags.kernel;
  });
  auto models = ChosenModels(pool, flags.kernel);
  // A client may see only what its own kernels were tuned to.
  if (tuned.empty()) ENCKE_TRY(models.status());
  if (common.json) {
    return PrintResult(
        Dump({{"models", ListOf(models.value_or(std::vector<v1::ModelSummary>()), ModelObject)},
              {"tuned", ListOf(tuned, TuningModelObject)}}));
  }
  std::string text = models.ok() ? ModelsTable(*models) : "";
  if (!tuned.empty()) absl::StrAppend(&text, text.empty() ? "" : "\n", TuningModelsTable(tuned));
  return PrintResult(text);
}

Outcome ExportModels(const CommonFlags& common, const ModelFlags& flags) {
  if (flags.file.empty() && common.json) return Invalid("with --json, name a file for the trace");
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const auto summaries, ChosenModels(pool, flags.kernel));
  std::vector<v1::Model> models;
  uint64_t runs = 0;
  for (const v1::ModelSummary& summary : summaries) {
    runs += std::ranges::count(models.emplace_back(summary.model()).sample(), false,
                               &v1::Model::Run::unfinished);
  }
  const std::string trace = predictors::FormatTrace(models);
  if (flags.file.empty()) return PrintResult(trace);
  ENCKE_TRY(WriteFile(flags.file, trace));
  return PrintResult(common.json ? Dump({{"runs", runs}})
                                 : absl::StrCat("Wrote ", Counted(runs, "run"), ".\n"));
}

Outcome ImportModels(const CommonFlags& common, const ModelFlags& flags) {
  ENCKE_ASSIGN(const Trace trace, ReadTrace(flags.file, Trace::Purpose::kHistory));
  v1::ImportModelsRequest request;
  for (v1::Model& model : predictors::ModelsOf(trace.rows))
    *request.add_models() = std::move(model);
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const v1::ImportModelsReply reply, pool.ImportModels(std::move(request)));
  return PrintResult(common.json
                         ? Dump({{"runs", trace.rows.size()},
                                 {"models", reply.models()},
                                 {"present", reply.present()}})
                         : absl::StrCat("Read ", Counted(trace.rows.size(), "run"), " into ",
                                        Counted(reply.models(), "model"), ", ", reply.present(),
                                        " of them for hardware that is in the pool now.",
                                        reply.models() == 0 && !trace.rows.empty()
                                            ? " The pool had those runs already.\n"
                                            : "\n"));
}

Outcome PredictTimes(const CommonFlags& common, const ModelFlags& flags) {
  ENCKE_ASSIGN(const Trace history, ReadTrace(flags.history, Trace::Purpose::kHistory));
  ENCKE_ASSIGN(Trace query, ReadTrace(flags.query, Trace::Purpose::kQuery));
  predictors::ModelSet model_set;
  std::vector<v1::Model> models = predictors::ModelsOf(history.rows);
  MatchQuery(models, query);
  for (v1::Model& model : models) model_set.Learn(std::move(model));
  std::vector<predictors::Prediction> predictions;
  predictions.reserve(query.rows.size());
  for (const predictors::TraceRow& row : query.rows) {
    predictions.push_back(
        model_set.Predict(predictors::KernelOf(row), predictors::DeviceSpecOf(row),
                          predictors::Size::Of(row.workload), absl::InfiniteFuture()));
  }
  return PrintResult(common.json ? Dump({{"predictions", ListOf(predictions, PredictionObject)}})
                                 : predictors::FormatAnswers(query, predictions));
}

Outcome SuggestConfiguration(const CommonFlags& common, const ModelFlags& flags) {
  uint64_t seed = 0;
  if (flags.seed && !absl::SimpleAtoi(*flags.seed, &seed))
    return Invalid("--seed is a whole number from 0");
  ENCKE_ASSIGN(const std::string space, ReadFile(flags.space, predictors::kMaxTraceBytes));
  ENCKE_ASSIGN(const std::string history, ReadFile(flags.history, predictors::kMaxTraceBytes));
  absl::StatusOr<tuning::SearchTables> tables = tuning::SearchTables::ReadSpace(space);
  ENCKE_TRY(Annotate(tables.status(), flags.space));
  ENCKE_TRY(Annotate(tables->ReadHistory(history), flags.history));
  ENCKE_ASSIGN(const predictors::Cells values, tables->Suggest(flags.device, seed));
  Json configuration;
  for (size_t i = 0; i < values.size(); ++i) configuration[tables->names()[i]] = values[i];
  std::string text;
  predictors::AppendRecord(text, tables->names());
  predictors::AppendRecord(text, values);
  return PrintResult(common.json ? Dump({{"configuration", configuration}}) : text);
}

}  // namespace

void AddModelCommand(Syntax& program) {
  auto& flags = program.NewFlags<ModelFlags>();
  Syntax model = program.Group("model", "See and use what predicts run times");
  Syntax show =
      model.Command("show", "List the models, and how well they predict", ShowModels, flags);
  Syntax save = model.Command("export", "Write the models' runs as a trace", ExportModels, flags);
  save.Value("file", "FILE", flags.file, "CSV (standard output)");
  for (Syntax* command : {&show, &save}) {
    command->Value("--kernel", "NAME", flags.kernel,
                   "Only this one: a name, or the start of a hash");
  }
  Syntax load = model.Command("import", "Teach the pool the runs of a trace", ImportModels, flags);
  load.Value("file", "FILE", flags.file, "CSV; it replaces imported runs of the same workloads")
      ->required();
  Syntax predict =
      model.Command("predict", "Predict from a trace, with no broker", PredictTimes, flags);
  predict.Value("--history", "FILE", flags.history, "The runs to learn from")->required();
  predict.Value("--query", "FILE", flags.query, "The same, without seconds")->required();
  Syntax suggest = model.Command("suggest", "Choose the configuration to try next, with no broker",
                                 SuggestConfiguration, flags);
  suggest.Value("--space", "FILE", flags.space, "CSV: a column for each parameter")->required();
  suggest
      .Value("--history", "FILE", flags.history,
             "The same, with device and seconds (empty for a failure)")
      ->required();
  suggest.Value("--device", "NAME", flags.device, "The device that will run it")->required();
  suggest.Value("--seed", "N", flags.seed, "For its random choices (0)");
  for (Syntax* command : {&save, &load, &predict}) command->Footer(kTraceFooter);
}

}  // namespace encke::cli
