#include "kernels/sequence.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/numeric/int128.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "base/ids.h"
#include "base/status.h"
#include "kernels/binding.h"
#include "kernels/launch.h"
#include "kernels/scalars.h"
#include "proto/buffers.h"

namespace encke::kernels {
namespace {

using Positions = absl::flat_hash_map<std::string, int>;

// The position of a step's argument, which is past the last parameter if the name is unknown.
int PositionOf(const v1::Signature& signature, const std::string& name) {
  if (int position = 0; absl::SimpleAtoi(name, &position) && position >= 0) return position;
  const auto& parameters = signature.parameters();
  return std::ranges::find(parameters, name, &v1::Parameter::name) - parameters.begin();
}

// The name of the job's array that a step's argument is, if it is one.
const std::string* ArrayOf(const v1::Argument& argument) {
  if (argument.has_zeroed()) return &argument.zeroed();
  return argument.has_same() ? &argument.same() : nullptr;
}

absl::StatusOr<Positions> IndexArraysByName(const v1::Submission& submission) {
  Positions positions;
  for (const v1::Argument& array : submission.arguments()) {
    const std::string& name = array.name();
    ENCKE_TRY(CheckName("an array's name", name));
    if (absl::ascii_isdigit(name[0])) return Invalid("the name ", name, " starts with a digit");
    if (!array.has_array() && !array.has_like()) {
      return Invalid("a sequence's arguments are arrays, and ", name, " is not: give it to a step");
    }
    if (!positions.emplace(name, positions.size()).second) {
      return Invalid("array ", name, " is given twice: drop one");
    }
  }
  return positions;
}

// Presents the job's arrays as one kernel's parameters, each typed by the first step that uses it.
absl::StatusOr<v1::Signature> SignatureOfArrays(std::span<const v1::Reading* const> readings,
                                                const v1::Submission& submission,
                                                const Positions& positions) {
  v1::Signature arrays;
  arrays.set_name("the sequence");
  for (size_t i = 0; i < positions.size(); ++i) arrays.add_parameters();
  for (size_t step = 0; step < readings.size(); ++step) {
    const v1::Signature& signature = readings[step]->signature();
    for (const v1::Argument& argument : submission.steps(step).arguments()) {
      const std::string* name = ArrayOf(argument);
      if (name == nullptr) continue;
      const auto found = positions.find(*name);
      if (found == positions.end()) {
        return Invalid("step ", step + 1, ": the sequence has no array ", Quoted(*name));
      }
      v1::Parameter& array = *arrays.mutable_parameters(found->second);
      const int position = PositionOf(signature, argument.name());
      const bool known = position < signature.parameters_size();
      if (known && array.lanes() == 0) array.MergeFrom(signature.parameters(position));
      if (!known || signature.parameters(position).written() || argument.has_zeroed()) {
        array.set_written(true);
      }
    }
  }
  for (int i = 0; i < arrays.parameters_size(); ++i) {
    v1::Parameter& array = *arrays.mutable_parameters(i);
    array.set_name(submission.arguments(i).name());
    if (array.kind() != v1::Parameter::IMAGE) array.set_kind(v1::Parameter::BUFFER);
  }
  return arrays;
}

absl::StatusOr<v1::Call> BindStep(const v1::Reading& reading, const v1::Step& step,
                                  const v1::Call& job, const Positions& positions) {
  v1::Submission step_submission;
  *step_submission.mutable_launch() = step.launch();
  *step_submission.mutable_symbols() = step.symbols();
  *step_submission.mutable_arguments() = step.arguments();
  for (v1::Argument& argument : *step_submission.mutable_arguments()) {
    const std::string* name = ArrayOf(argument);
    if (name == nullptr) continue;
    const v1::Array& shared = job.bindings(positions.at(*name)).buffer();
    *argument.mutable_array() = schema::LayoutOf(shared);
    argument.mutable_array()->set_buffer("shared");
  }
  ENCKE_ASSIGN(v1::Call call, Bind(reading, step_submission));
  for (const v1::Argument& argument : step.arguments()) {
    const std::string* name = ArrayOf(argument);
    if (name == nullptr) continue;
    v1::Binding& binding = *call.mutable_bindings(PositionOf(reading.signature(), argument.name()));
    binding.set_same_as(positions.at(*name));
    binding.set_zeroed(argument.has_zeroed());
  }
  for (const v1::Binding& binding : call.bindings()) {
    if (!binding.has_buffer()) continue;
    return Invalid("argument ", binding.name(),
                   " is a buffer: give it to the sequence, and name it here with Same");
  }
  return call;
}

// Each kernel is built on its own, and so has its own copy of a variable.
absl::Status CheckVariables(std::span<const v1::Reading* const> readings) {
  const absl::flat_hash_set<const v1::Reading*> kernels(readings.begin(), readings.end());
  for (const v1::Reading* writer : kernels) {
    for (const v1::Variable& variable : writer->signature().variables()) {
      const auto shares_it = [&](const v1::Reading* other) {
        return other != writer && std::ranges::count(other->signature().variables(),
                                                     variable.name(), &v1::Variable::name) > 0;
      };
      if (!variable.written() || std::ranges::none_of(kernels, shares_it)) continue;
      return Invalid("a sequence's kernels cannot share the variable ", variable.name(), ", which ",
                     KernelName(*writer), " may write: pass it as a buffer");
    }
  }
  return absl::OkStatus();
}

v1::Workload MeanWorkload(const v1::Call& job) {
  absl::uint128 work_items = 0;
  absl::uint128 bytes = 0;
  double operations = 0;
  double traffic_bytes = 0;
  bool guessed = false;
  for (const v1::Call& step : job.steps()) {
    const v1::Workload& workload = step.workload();
    work_items += workload.work_items();
    bytes += workload.bytes();
    operations += workload.operations();
    traffic_bytes += workload.traffic_bytes();
    guessed |= workload.guessed() || workload.operations() == 0;
  }
  const int steps = job.steps_size();
  v1::Workload mean = job.steps(0).workload();
  mean.set_work_items(absl::Uint128Low64(work_items / steps));
  mean.set_bytes(absl::Uint128Low64(bytes / steps));
  if (operations == 0) return mean;
  // Steps without a cost could bring the mean below one operation for each work-item.
  mean.set_operations(std::max<double>(operations / steps, mean.work_items()));
  mean.set_traffic_bytes(traffic_bytes / steps);
  mean.set_guessed(guessed);
  return mean;
}

}  // namespace

absl::StatusOr<v1::Call> BindSequence(std::span<const v1::Reading* const> readings,
                                      const v1::Submission& submission) {
  if (submission.has_launch() || !submission.symbols().empty()) {
    return Invalid("a sequence has no launch or symbols of its own: give them to its steps");
  }
  ENCKE_TRY(CheckVariables(readings));
  ENCKE_ASSIGN(const Positions positions, IndexArraysByName(submission));
  ENCKE_ASSIGN(const v1::Signature arrays, SignatureOfArrays(readings, submission, positions));
  ENCKE_ASSIGN(v1::Call job, BindArguments(arrays, submission));
  for (size_t i = 0; i < readings.size(); ++i) {
    if (readings[i]->program().api() != readings[0]->program().api()) {
      return Invalid("step ", i + 1, ": a sequence's kernels are all OpenCL or all CUDA");
    }
    if (readings[i]->program().binary().content().checksum() !=
        readings[0]->program().binary().content().checksum()) {
      return Invalid("step ", i + 1, ": a sequence's kernels are all source, or all of one binary");
    }
    absl::StatusOr<v1::Call> step = BindStep(*readings[i], submission.steps(i), job, positions);
    if (!step.ok()) return Annotate(step.status(), "step ", i + 1);
    *job.add_steps() = *std::move(step);
  }
  if (!readings.empty()) *job.mutable_workload() = MeanWorkload(job);
  for (v1::Call& step : *job.mutable_steps()) step.clear_workload();
  ENCKE_TRY(BindRounds(submission.rounds(), job));
  return job;
}

}  // namespace encke::kernels
