#include <algorithm>
#include <map>
#include <set>

#include "base/files.h"
#include "base/status.h"
#include "cli/commands/commands.h"
#include "cli/input/connect.h"
#include "cli/output/job_summary.h"
#include "cli/output/json.h"
#include "cli/output/table.h"
#include "cli/output/words.h"
#include "predictors/trace.h"

namespace encke::cli {
namespace {

using predictors::Trace;

absl::StatusOr<Trace> ReadTrace(const std::string& file, Trace::Purpose purpose) {
  ENCKE_ASSIGN(const std::string text, ReadFile(file, predictors::kMaxTraceBytes));
  absl::StatusOr<Trace> trace = Trace::Parse(text, purpose);
  ENCKE_TRY(Annotate(trace.status(), file));
  for (const std::string& column : trace->missing) {
    Remark(absl::StrCat(file, " has no column named ", column, ", so it is taken as empty\n"));
  }
  return trace;
}

// Lets a query name a kernel without its hash, and tells where it asks what the history cannot
// know.
void MatchQuery(const std::vector<v1::Model>& models, Trace& query) {
  std::map<std::string, std::map<std::string, const v1::Model*>> kernels;
  std::set<std::string> devices;
  for (const v1::Model& model : models) {
    kernels[model.kernel_name()][model.kernel()] = kernels[model.kernel()][model.kernel()] = &model;
    devices.insert(model.hardware());
  }
  std::set<std::string> remarks;
  for (predictors::TraceRow& row : query.rows) {
    if (!devices.contains(row.device)) remarks.insert("has no device '" + row.device + "'");
    const auto found = kernels.find(predictors::KernelOf(row));
    if (found == kernels.end() || found->second.size() > 1) {
      remarks.insert(absl::StrCat(found == kernels.end() ? "has no" : "has more than one",
                                  " kernel '", row.kernel, "', so its times are guesses"));
      continue;
    }
    const v1::Model& model = *found->second.begin()->second;
    if (const int count = model.sample(0).workload().scalars_size();
        count != row.workload.scalars_size()) {
      remarks.insert(absl::StrCat("of '", row.kernel, "' has ", Counted(count, "scalar"),
                                  ", and the query has ", row.workload.scalars_size()));
    }
    row.kernel = model.kernel();
  }
  for (const std::string& remark : remarks) Remark(OneLine("The history " + remark) + "\n");
}

// By name and device.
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
  // What was imported is older than what has run here.
  std::ranges::sort(models, {}, [](const v1::ModelSummary& one) {
    const v1::Model& model = one.model();
    return std::tuple(model.kernel_name(), model.kernel(), !model.device().starts_with("imported:"),
                      model.hardware(), model.device());
  });
  return models;
}

}  // namespace

Outcome ShowModels(const Flags& flags) {
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const auto models, ChosenModels(pool, flags.model.kernel));
  Print(flags.common.json ? ModelsJson(models) : ModelsTable(models));
  return ExitStatus::kDone;
}

Outcome ExportModels(const Flags& flags) {
  const std::string& file = flags.model.file;
  if (file.empty() && flags.common.json) return Invalid("with --json, name a file for the trace");
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const auto summaries, ChosenModels(pool, flags.model.kernel));
  std::vector<v1::Model> models;
  uint64_t runs = 0;
  for (const v1::ModelSummary& summary : summaries) {
    runs += std::ranges::count(models.emplace_back(summary.model()).sample(), false,
                               &v1::Model::Run::unfinished);
  }
  const std::string trace = predictors::FormatTrace(models);
  if (file.empty()) {
    Print(trace);
    return ExitStatus::kDone;
  }
  ENCKE_TRY(WriteFile(file, trace));
  Print(flags.common.json ? NumberJson("runs", runs)
                          : absl::StrCat("Wrote ", Counted(runs, "run"), ".\n"));
  return ExitStatus::kDone;
}

Outcome ImportModels(const Flags& flags) {
  ENCKE_ASSIGN(const Trace trace, ReadTrace(flags.model.file, Trace::Purpose::kHistory));
  v1::ImportModelsRequest request;
  for (v1::Model& model : predictors::ModelsOf(trace.rows))
    *request.add_models() = std::move(model);
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const v1::ImportModelsReply reply, pool.ImportModels(std::move(request)));
  Print(flags.common.json ? TraceJson(trace.rows.size(), reply.models(), reply.present())
                          : absl::StrCat("Read ", Counted(trace.rows.size(), "run"), " into ",
                                         Counted(reply.models(), "model"), ", ", reply.present(),
                                         " of them for hardware that is in the pool now.\n"));
  return ExitStatus::kDone;
}

Outcome PredictTimes(const Flags& flags) {
  ENCKE_ASSIGN(const Trace history, ReadTrace(flags.model.history, Trace::Purpose::kHistory));
  ENCKE_ASSIGN(Trace query, ReadTrace(flags.model.query, Trace::Purpose::kQuery));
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
  Print(flags.common.json ? PredictionsJson(predictions)
                          : predictors::FormatAnswers(query, predictions));
  return ExitStatus::kDone;
}

}  // namespace encke::cli
