#include "broker/jobs/tuning_request.h"

#include <bit>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/ids.h"
#include "base/status.h"
#include "kernels/binding.h"
#include "kernels/launch.h"
#include "tuning/outputs.h"

namespace encke::broker {
namespace {

uint32_t FloatWidth(const std::string& scalar) {
  if (scalar == "float16") return 2;
  if (scalar == "float32") return 4;
  return scalar == "float64" ? 8 : 0;
}

// Afterwards the space alone describes the launch.
void MoveSizesInto(v1::TuningSpace& space, const v1::Launch& launch) {
  for (const auto& [numbers, texts] : {std::pair(&launch.global(), space.mutable_global()),
                                       {&launch.local(), space.mutable_local()},
                                       {&launch.grid(), space.mutable_grid()},
                                       {&launch.block(), space.mutable_block()}}) {
    if (!texts->empty()) continue;
    for (const uint64_t number : *numbers) texts->Add(absl::StrCat(number));
  }
  if (space.shared_bytes().empty()) space.set_shared_bytes(absl::StrCat(launch.shared_bytes()));
}

v1::Configuration ConfigurationOf(const tuning::Space& space, uint32_t index,
                                  const std::string& kernel, const v1::Call& call) {
  v1::Configuration configuration;
  configuration.set_index(index);
  configuration.set_name(space.NameOf(index));
  configuration.set_kernel(kernel);
  *configuration.mutable_global() = call.launch().global();
  *configuration.mutable_local() = call.launch().local();
  configuration.set_shared_bytes(call.launch().shared_bytes());
  for (const v1::Binding& binding : call.bindings()) {
    if (binding.has_local_bytes()) configuration.add_local_bytes(binding.local_bytes());
  }
  return configuration;
}

// A range of sizes is a power of 4 of work-items.
std::string FamilyOf(const v1::Request& request) {
  v1::TuningSpace choices;
  *choices.mutable_parameters() = request.tuning().space().parameters();
  *choices.mutable_conditions() = request.tuning().space().conditions();
  return absl::StrCat(request.user(), "/", Digest(request.kernel() + choices.SerializeAsString()),
                      "/", (std::bit_width(request.call().workload().work_items()) - 1) / 2);
}

// Everything that may decide which code runs, except the values in buffers. Floats count only by
// their class, or each step of a simulation would be a new problem.
uint64_t ProblemOf(const v1::Request& request, const v1::Signature& signature) {
  v1::Call outline;
  *outline.mutable_launch() = request.call().launch();
  *outline.mutable_swaps() = request.call().swaps();
  outline.set_rounds(request.call().rounds());
  for (const v1::Binding& binding : request.call().bindings()) {
    const uint32_t float_bytes = FloatWidth(signature.parameters(outline.bindings_size()).scalar());
    v1::Binding& kept = *outline.add_bindings();
    if (binding.has_buffer()) {
      kept.mutable_buffer()->set_size_bytes(binding.buffer().size_bytes());
      *kept.mutable_image() = binding.image();
    } else if (binding.has_bytes() && float_bytes > 0) {
      kept.set_bytes(tuning::FloatClasses(binding.bytes(), float_bytes));
    } else {
      kept = binding;
      kept.clear_returned();
      kept.clear_kept();
    }
  }
  return Checksum(outline.SerializeAsString() + request.tuning().space().SerializeAsString());
}

// The job's arguments were checked only against the first configuration.
absl::Status CheckSameInterface(const v1::Signature& first, const v1::Signature& other,
                                const v1::Call& call) {
  const auto is_alike = [](const v1::Parameter& a, const v1::Parameter& b) {
    // A pointer may be to vectors of another width.
    const bool is_pointer = a.kind() == v1::Parameter::BUFFER || a.kind() == v1::Parameter::LOCAL;
    return a.kind() == b.kind() && a.scalar() == b.scalar() &&
           (a.element_bytes() == b.element_bytes() || (is_pointer && !a.scalar().empty()));
  };
  if (!std::ranges::equal(first.parameters(), other.parameters(), is_alike)) {
    return Invalid("its parameters differ from the first configuration's");
  }
  for (int position = 0; position < other.parameters_size(); ++position) {
    const v1::Binding& given = call.bindings(position);
    const v1::Binding& buffer =
        given.has_same_as() ? call.bindings(static_cast<int>(given.same_as())) : given;
    if (!other.parameters(position).written() || !buffer.has_buffer() || buffer.written()) continue;
    return Invalid("it may write `", given.name(), "`, and the first configuration does not");
  }
  const auto name_and_size = [](const v1::Symbol& one) {
    return std::pair(one.name(), one.size_bytes());
  };
  if (std::ranges::equal(first.symbols(), other.symbols(), {}, name_and_size, name_and_size)) {
    return absl::OkStatus();
  }
  return Invalid("its __constant__ variables differ from the first configuration's");
}

}  // namespace

absl::Status BindFirstConfiguration(const v1::Reading& reading, v1::Submission submission,
                                    v1::Request& request) {
  if (!submission.variants().empty()) return Invalid("a job is tuned or has variants, not both");
  if (reading.program().has_binary()) return Invalid("a binary cannot be tuned; give its source");
  if (!reading.has_signature()) {
    return Invalid("the kernel cannot be tuned, since its declaration could not be read:\n",
                   reading.diagnostics());
  }
  if (submission.trial_only() && (submission.detached() || !submission.keep().empty())) {
    return Invalid("a job that is only a trial cannot be detached, and keeps no buffer");
  }
  v1::TuningRequest& tuning = *request.mutable_tuning();
  v1::TuningSpace& given = *tuning.mutable_space() = submission.tuning();
  MoveSizesInto(given, submission.launch());
  ENCKE_ASSIGN(const tuning::Space space, tuning::Space::Parse(given));
  ENCKE_ASSIGN(tuning::Space::Sizes sizes, space.SizesOf(space.first()));
  sizes.launch.set_local_auto(submission.launch().local_auto());
  *sizes.launch.mutable_offset() = submission.launch().offset();
  *submission.mutable_launch() = std::move(sizes.launch);
  const auto& parameters = reading.signature().parameters();
  for (int i = 0; i < given.local_arguments_size(); ++i) {
    std::string& name = *given.mutable_local_arguments(i)->mutable_name();
    v1::Argument& argument = *submission.add_arguments();
    argument.set_name(name);
    argument.set_local_bytes(sizes.local_bytes[i]);
    const auto named = std::ranges::find(parameters, name, &v1::Parameter::name);
    if (named != parameters.end()) name = absl::StrCat(named - parameters.begin());
  }
  absl::StatusOr<v1::Call> call = kernels::Bind(reading, submission);
  ENCKE_TRY(Annotate(call.status(), "with ", space.NameOf(space.first())));
  *request.mutable_call() = *std::move(call);
  tuning.set_trial_only(submission.trial_only());
  for (v1::Binding& binding : *request.mutable_call()->mutable_bindings()) {
    if (tuning.trial_only()) binding.clear_returned();
  }
  *tuning.mutable_first() = ConfigurationOf(space, space.first(), request.kernel(), request.call());
  tuning.set_family(FamilyOf(request));
  tuning.set_problem(ProblemOf(request, reading.signature()));
  return absl::OkStatus();
}

absl::StatusOr<v1::Configuration> BindConfiguration(const v1::Request& request,
                                                    const v1::Reading& first,
                                                    const tuning::Space& space, uint32_t index,
                                                    const std::string& kernel,
                                                    const v1::Reading& reading) {
  const absl::Status alike =
      CheckSameInterface(first.signature(), reading.signature(), request.call());
  // The reader assumes that a kernel with errors writes every buffer, so the errors are the cause.
  if (!reading.has_signature() || (!alike.ok() && !reading.diagnostics().empty())) {
    return Invalid("it does not build: ", reading.diagnostics());
  }
  ENCKE_TRY(alike);
  ENCKE_ASSIGN(tuning::Space::Sizes sizes, space.SizesOf(index));
  sizes.launch.set_local_auto(request.call().launch().local().empty() &&
                              first.signature().uses_groups());
  v1::Call call;
  ENCKE_TRY(kernels::BindLaunch(sizes.launch, reading.signature(), request.api(), call));
  for (const v1::Binding& binding : request.call().bindings()) {
    v1::Binding& copy = *call.add_bindings();
    if (binding.has_local_bytes()) copy.set_local_bytes(binding.local_bytes());
  }
  const auto& arguments = request.tuning().space().local_arguments();
  for (int i = 0; i < arguments.size(); ++i) {
    int position = 0;
    if (!absl::SimpleAtoi(arguments[i].name(), &position) || sizes.local_bytes[i] == 0) {
      return Invalid("its local memory of ", arguments[i].bytes(), " bytes is empty");
    }
    call.mutable_bindings(position)->set_local_bytes(sizes.local_bytes[i]);
  }
  return ConfigurationOf(space, index, kernel, call);
}

std::vector<uint32_t> FloatWidths(const v1::Signature& signature, const v1::Call& call) {
  std::vector<uint32_t> widths;
  widths.reserve(call.bindings_size());
  for (int position = 0; position < call.bindings_size(); ++position) {
    const v1::Binding& binding = call.bindings(position);
    widths.push_back(FloatWidth(binding.has_image() ? binding.image().scalar()
                                                    : signature.parameters(position).scalar()));
  }
  return widths;
}

}  // namespace encke::broker
