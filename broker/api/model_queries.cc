#include "broker/api/model_queries.h"

#include "absl/strings/match.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "broker/jobs/retention_limits.h"
#include "broker/jobs/submission.h"
#include "broker/store/tuples.h"
#include "predictors/record.h"

namespace encke::broker {
namespace {

// Pages are small, since a page may have to wait for a fit of each of its models.
constexpr int kModelsPerPage = 32;
constexpr int kMaxImportedModels = 4096;
constexpr char kImportedDevicePrefix[] = "imported:";

// The hashes of the kernels that the pool has, by name.
using HashesByName = std::map<std::string, std::set<std::string>>;

HashesByName KnownKernels(const Core& core) {
  HashesByName hashes;
  for (const tuplespace::TuplePtr& tuple : AllOfType(core.space(), schema::kKernel)) {
    hashes[schema::Body<v1::Kernel>(*tuple).reading().signature().name()].insert(tuple->key());
  }
  return hashes;
}

// An empty model with the pool's own names for the given model's kernel and hardware.
v1::Model WithPoolNames(const v1::Model& given, const DevicePool& pool,
                        const HashesByName& kernels) {
  v1::Model model;
  const auto hashes = kernels.find(given.kernel());
  const bool named = hashes != kernels.end() && hashes->second.size() == 1;
  model.set_kernel(named ? *hashes->second.begin() : given.kernel());
  model.set_kernel_name(given.kernel_name().empty() ? given.kernel() : given.kernel_name());
  const auto device = pool.devices().find(given.hardware());
  const bool present = device != pool.devices().end();
  model.set_hardware(present ? device->second.spec.hardware : given.hardware());
  model.set_device(kImportedDevicePrefix + Digest(model.hardware()).substr(0, 12));
  model.set_kind(given.kind());
  return model;
}

// Keeps the earlier runs of workloads that `given` lacks. So importing a second file adds to the
// first, and importing the same file again changes nothing.
void KeepOtherRuns(const v1::Model& before, const v1::Model& given, v1::Model& model) {
  std::set<uint64_t> replaced;
  for (const auto& run : given.sample()) replaced.insert(predictors::IdentityOf(run.workload()));
  for (const auto& run : before.sample()) {
    if (replaced.contains(predictors::IdentityOf(run.workload()))) continue;
    predictors::Record(model, run.workload(), run.seconds());
  }
}

// Removes the runs that the pool already has, so that importing its own trace counts none twice.
v1::Model WithoutKnownRuns(v1::Model given, const v1::Model& renamed, const DevicePool& pool) {
  const predictors::KernelModel* known = pool.models().Find(renamed.kernel());
  if (known == nullptr) return given;
  // Times are compared as text, since a trace has fewer digits than a double.
  const auto fingerprint = [](const v1::Model::Run& run) {
    return std::pair(predictors::IdentityOf(run.workload()), absl::StrCat(run.seconds()));
  };
  std::set<std::pair<uint64_t, std::string>> own;
  for (const auto& [spec, group] : known->groups()) {
    for (const auto& [device, model] : group.models) {
      if (spec->hardware != renamed.hardware() || device == renamed.device()) continue;
      for (const v1::Model::Run& run : model->sample()) own.insert(fingerprint(run));
    }
  }
  auto& sample = *given.mutable_sample();
  const auto end = std::remove_if(sample.begin(), sample.end(), [&](const v1::Model::Run& run) {
    return own.contains(fingerprint(run));
  });
  given.set_runs(given.runs() - (sample.end() - end));
  sample.erase(end, sample.end());
  return given;
}

std::string KernelOfModel(const tuplespace::Space& space, const std::string& key) {
  if (!absl::StrContains(key, kImportedDevicePrefix)) return key.substr(0, key.find('@'));
  // The key of an imported model has only a digest of its kernel.
  return FindBody<v1::Model>(space, schema::kModel, key)->kernel();
}

v1::ModelList PageOfModels(Core& core, const std::string& first) {
  v1::ModelList list;
  const std::set<std::string>& keys = core.Settle(Now()).pool().model_keys();
  for (auto key = keys.lower_bound(first); key != keys.end(); ++key) {
    *list.add_models() =
        core.models().Summarise(*FindBody<v1::Model>(core.space(), schema::kModel, *key));
    if (list.models_size() < kModelsPerPage) continue;
    list.set_next_page_token(*key);
    break;
  }
  return list;
}

}  // namespace

void ListModels(Core& core, ModelFitter& fitter, const v1::ListModelsRequest& request,
                std::function<void(const v1::ModelList&)> answer) {
  const std::set<std::string>& keys = core.Settle(Now()).pool().model_keys();
  const auto first = keys.upper_bound(request.page_token());
  if (first == keys.end()) return answer({});
  std::vector<std::string> kernels;
  for (auto key = first; key != keys.end() && kernels.size() < size_t{kModelsPerPage}; ++key) {
    kernels.push_back(KernelOfModel(core.space(), *key));
  }
  // The page is read only after the wait, since models may come and go meanwhile.
  fitter.AfterFits(std::move(kernels), Now(), [&core, key = *first, answer = std::move(answer)] {
    answer(PageOfModels(core, key));
  });
}

absl::StatusOr<v1::ImportModelsReply> ImportModels(Core& core,
                                                   const v1::ImportModelsRequest& request) {
  if (request.models_size() > kMaxImportedModels || request.ByteSizeLong() > kMaxModelBytes / 2) {
    return Invalid("import at most ", kMaxImportedModels, " pairs of kernel and device, and ",
                   FormatBytes(kMaxModelBytes / 2), " of their runs, at once");
  }
  ENCKE_TRY(CheckRoom(core.space()));
  const DevicePool& pool = core.Settle(Now()).pool();
  const HashesByName kernels = KnownKernels(core);
  std::map<std::string, v1::Model> models;
  for (const v1::Model& whole : request.models()) {
    ENCKE_TRY(predictors::CheckModel(whole));
    v1::Model fresh = WithPoolNames(whole, pool, kernels);
    const v1::Model given = WithoutKnownRuns(whole, fresh, pool);
    if (given.sample().empty()) continue;
    // The key has a digest, since a trace may name a kernel with any text.
    const std::string key = schema::ModelKey(Digest(fresh.kernel()), fresh.device());
    const auto [place, added] = models.try_emplace(key, std::move(fresh));
    v1::Model& model = place->second;
    if (const auto before = core.space().Find(schema::kModel, key); before && added) {
      KeepOtherRuns(schema::Body<v1::Model>(*before), given, model);
    }
    for (const auto& run : given.sample()) predictors::Record(model, run.workload(), run.seconds());
    model.set_runs(model.runs() + given.runs() - given.sample_size());
    ENCKE_TRY(predictors::CheckModel(model));
  }

  std::set<std::string> present;
  for (const auto& [id, device] : pool.devices()) present.insert(device.spec.hardware);
  v1::ImportModelsReply reply;
  reply.set_models(models.size());
  for (const auto& [key, model] : models) {
    reply.set_present(reply.present() + present.count(model.hardware()));
    v1::Transaction transaction;
    schema::SetField(schema::AddPut(transaction, schema::kModel, key, model), "device",
                     model.device());
    core.Commit(std::move(transaction));
  }
  return reply;
}

}  // namespace encke::broker
