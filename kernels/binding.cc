#include "kernels/binding.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "kernels/arrays.h"
#include "kernels/cost.h"
#include "kernels/dtypes.h"
#include "kernels/images.h"
#include "kernels/launch.h"
#include "kernels/scalars.h"
#include "proto/buffers.h"

namespace encke::kernels {
namespace {

// No device has room for this many kernel parameters.
constexpr int kMaxArguments = 8192;

absl::Status TooManyArguments() {
  return Invalid("the job has more than ", kMaxArguments, " arguments or outputs");
}

std::optional<int> AsPosition(const std::string& name, int count) {
  int position = 0;
  if (name.empty() || !absl::ascii_isdigit(name[0]) || !absl::SimpleAtoi(name, &position) ||
      position >= count) {
    return std::nullopt;
  }
  return position;
}

const char* KindMismatchAdvice(v1::Parameter::Kind kind) {
  switch (kind) {
    case v1::Parameter::VALUE:
      return "it takes a value, not memory: give a number, or @FILE for a struct";
    case v1::Parameter::BUFFER:
      return "it takes a buffer: give @FILE, zeros:N, like:NAME, same:NAME, buffer:ID or null";
    case v1::Parameter::LOCAL:
      return "it takes local memory: give local:BYTES";
    case v1::Parameter::IMAGE:
      return "it takes an image: give @FILE.npy, zeros:HEIGHT,WIDTH[,CHANNELS] or like:NAME";
    case v1::Parameter::SAMPLER:
      return "it takes a sampler: give words such as linear,clamp_to_edge";
    default:
      return "a job cannot pass a pipe or a texture: use a buffer, or build a whole CUDA program "
             "with "
             "`encke cc`";
  }
}

class Binder {
 public:
  Binder(const v1::Signature& signature, const v1::Submission& submission, v1::Call& call)
      : signature_(signature),
        submission_(submission),
        call_(call),
        given_(signature.parameters_size(), nullptr) {}

  absl::Status BindAll() {
    ENCKE_TRY(MatchArguments());
    call_.mutable_bindings()->Reserve(count());
    for (int i = 0; i < count(); ++i) call_.add_bindings()->set_name(Name(i));
    // References (same: and like:) are bound second, once their targets are complete.
    for (const bool referring : {false, true}) {
      for (int i = 0; i < count(); ++i) {
        if (IsReference(i) != referring) continue;
        const absl::Status status = referring ? BindReference(i) : BindDirect(i);
        if (!status.ok()) return Annotate(status, "argument ", Describe(i));
      }
    }
    ENCKE_TRY(BindSymbols());
    ENCKE_TRY(BindSwaps());
    ENCKE_TRY(ChooseOutputs());
    return ComputeWorkload();
  }

 private:
  int count() const { return signature_.parameters_size(); }
  const v1::Parameter& parameter(int i) const { return signature_.parameters(i); }
  v1::Binding& binding(int i) { return *call_.mutable_bindings(i); }
  bool IsReference(int i) const { return given_[i]->has_like() || given_[i]->has_same(); }

  bool TakesArray(int i) const {
    return parameter(i).kind() == v1::Parameter::BUFFER || IsImage(i);
  }
  bool IsImage(int i) const { return parameter(i).kind() == v1::Parameter::IMAGE; }

  absl::Status Complete(int i, v1::Array& array) {
    if (!IsImage(i)) return CompleteBuffer(parameter(i), array);
    ENCKE_ASSIGN(*binding(i).mutable_image(), CompleteImage(parameter(i), array));
    return absl::OkStatus();
  }

  std::string Name(int i) const {
    return parameter(i).name().empty() ? absl::StrCat(i) : parameter(i).name();
  }

  std::string Describe(int i) const {
    if (parameter(i).type_name().empty()) return Name(i);
    return absl::StrCat(Name(i), " (", parameter(i).type_name(), ")");
  }

  absl::StatusOr<int> Find(const std::string& name) const {
    if (const std::optional<int> position = AsPosition(name, count())) return *position;
    for (int i = 0; i < count() && !name.empty(); ++i) {
      if (parameter(i).name() == name) return i;
    }
    std::string known;
    for (int i = 0; i < count(); ++i) absl::StrAppend(&known, i > 0 ? ", " : "", Describe(i));
    return Invalid(signature_.name(), " has no parameter ", Quoted(name), ": it takes ",
                   known.empty() ? "none" : known);
  }

  absl::Status MatchArguments() {
    for (const v1::Argument& argument : submission_.arguments()) {
      ENCKE_ASSIGN(const int i, Find(argument.name()));
      if (given_[i] != nullptr) return Invalid("argument ", Name(i), " is given twice: drop one");
      given_[i] = &argument;
    }
    std::string missing;
    for (int i = 0; i < count(); ++i) {
      if (parameter(i).kind() == v1::Parameter::OPAQUE) {
        return Invalid("parameter ", Describe(i), ": ", KindMismatchAdvice(parameter(i).kind()));
      }
      if (given_[i] == nullptr) absl::StrAppend(&missing, missing.empty() ? "" : ", ", Describe(i));
    }
    if (missing.empty()) return absl::OkStatus();
    return Invalid(signature_.name(), " takes ", count(), count() == 1 ? " argument" : " arguments",
                   " but got ", submission_.arguments_size(), ", and is missing ", missing,
                   ": give each as --arg NAME=VALUE");
  }

  absl::Status BindDirect(int i) {
    const v1::Argument& argument = *given_[i];
    const v1::Parameter::Kind kind = parameter(i).kind();
    if (kind == v1::Parameter::VALUE && argument.has_text()) {
      return EncodeValue(argument.text(), parameter(i), *binding(i).mutable_bytes());
    }
    if (kind == v1::Parameter::VALUE && argument.has_array()) {
      binding(i).set_bytes(argument.array().data());
      return CheckValueArray(parameter(i), argument.array());
    }
    if (TakesArray(i) && argument.has_array()) {
      *binding(i).mutable_buffer() = argument.array();
      binding(i).set_written(parameter(i).written());
      return Complete(i, *binding(i).mutable_buffer());
    }
    if (kind == v1::Parameter::SAMPLER && argument.has_text()) {
      ENCKE_ASSIGN(*binding(i).mutable_sampler(), ParseSampler(argument.text()));
      return absl::OkStatus();
    }
    if (kind == v1::Parameter::BUFFER && argument.has_null()) {
      binding(i).set_null(true);
      return absl::OkStatus();
    }
    if (kind == v1::Parameter::LOCAL && argument.has_local_bytes()) {
      const uint64_t bytes = argument.local_bytes();
      const uint64_t least = std::max<uint64_t>(parameter(i).element_bytes(), 1);
      if (bytes < least || bytes > kMaxLocalBytes) {
        return Invalid("local:", bytes, " must be a size in bytes from ", least, " to ",
                       FormatBytes(kMaxLocalBytes));
      }
      binding(i).set_local_bytes(bytes);
      return absl::OkStatus();
    }
    return Invalid(KindMismatchAdvice(kind));
  }

  // Follows the chain of same:NAME references, and optionally of like:NAME, to its last argument.
  absl::StatusOr<int> Follow(int i, bool through_like) const {
    for (int steps = 0; given_[i]->has_same() || (through_like && given_[i]->has_like()); ++steps) {
      if (steps == count()) return Invalid("same: and like: go in a circle: give one an array");
      ENCKE_ASSIGN(i, Find(given_[i]->has_same() ? given_[i]->same() : given_[i]->like()));
    }
    return i;
  }

  absl::Status BindReference(int i) {
    if (!TakesArray(i)) return Invalid(KindMismatchAdvice(parameter(i).kind()));
    ENCKE_ASSIGN(const int origin, Follow(i, true));
    if (!binding(origin).has_buffer()) {
      return Invalid("same: and like: must name a buffer, and ", Name(origin), " is not one");
    }
    if (given_[i]->has_same()) {
      ENCKE_ASSIGN(const int owner, Follow(i, false));
      binding(i).set_same_as(owner);
      if (parameter(i).written()) binding(owner).set_written(true);
      if (!IsImage(i)) {
        // Zeros are valid in every type, so a kernel may view new memory as two different types.
        if (owner != origin || binding(origin).buffer().has_zeros()) return absl::OkStatus();
        return Annotate(CheckSharedBuffer(parameter(i), binding(origin).buffer()),
                        "same:", given_[i]->same());
      }
      v1::Array layout = schema::LayoutOf(binding(origin).buffer());
      layout.set_zeros(true);
      return Complete(i, layout);
    }
    v1::Array& array = *binding(i).mutable_buffer() = schema::LayoutOf(binding(origin).buffer());
    array.set_zeros(true);
    if (parameter(i).written()) binding(i).set_written(true);
    return Annotate(Complete(i, array), "like:", given_[i]->like());
  }

  absl::Status BindSymbols() {
    const auto& symbols = signature_.symbols();
    const auto is_set = [&](const std::string& name) {
      return std::ranges::count(call_.symbols(), name, &v1::SymbolValue::name) > 0;
    };
    for (const v1::SymbolValue& value : submission_.symbols()) {
      const auto symbol = std::ranges::find(symbols, value.name(), &v1::Symbol::name);
      if (symbol == symbols.end()) {
        const auto name = [](std::string* out, const v1::Symbol& s) { out->append(s.name()); };
        return Invalid(signature_.name(), " uses no __constant__ symbol ", Quoted(value.name()),
                       ": it uses ", symbols.empty() ? "none" : absl::StrJoin(symbols, ", ", name));
      }
      if (is_set(value.name()))
        return Invalid("symbol ", value.name(), " is given twice: drop one");
      ENCKE_TRY(
          Annotate(CheckDtype(symbol->element(), value.dtype()).status(), "symbol ", value.name()));
      if (value.data().size() != symbol->size_bytes()) {
        return Invalid("symbol ", value.name(), " has ", symbol->size_bytes(),
                       " bytes, but the data has ", value.data().size(),
                       ": check its type and length");
      }
      *call_.add_symbols() = value;
    }
    for (const v1::Symbol& symbol : symbols) {
      if (symbol.initialised() || is_set(symbol.name())) continue;
      return Invalid("the __constant__ symbol ", symbol.name(), " has no initialiser: give its ",
                     symbol.size_bytes(), " bytes with --symbol ", symbol.name(), "=@FILE");
    }
    return absl::OkStatus();
  }

  static bool IsInline(const v1::Array& array) {
    return array.has_data() || (array.has_zeros() && array.size_bytes() <= kInlineArrayBytes);
  }

  absl::StatusOr<int> FindBuffer(absl::string_view flag, const std::string& name) {
    absl::StatusOr<int> i = Find(name);
    if (!i.ok()) return Annotate(i.status(), flag);
    if (binding(*i).has_buffer() || binding(*i).has_same_as()) return i;
    return Invalid(flag, " must name a buffer, and ", Describe(*i),
                   binding(*i).has_null() ? " is null" : " is not one");
  }

  // Comparing dtypes is not enough, since several may describe one struct or narrow float.
  bool BufferFits(int from, int to) {
    const v1::Array& array = binding(from).buffer();
    const std::string& other = binding(to).buffer().dtype();
    if (array.dtype().empty()) return true;
    if (IsImage(to) || parameter(to).element_bytes() == 0) {
      return other.empty() || other == array.dtype();
    }
    return CheckSharedBuffer(parameter(to), array).ok();
  }

  absl::Status BindSwaps() {
    for (const v1::Exchange& swap : submission_.swaps()) {
      ENCKE_ASSIGN(const int first, FindBuffer("--swap", swap.first()));
      ENCKE_ASSIGN(const int second, FindBuffer("--swap", swap.second()));
      for (const int i : {first, second}) {
        if (binding(i).has_same_as()) return Invalid("--swap cannot name the alias ", Name(i));
        if (std::ranges::count(call_.swaps(), static_cast<uint32_t>(i)) > 0) {
          return Invalid("--swap names ", Name(i), " twice");
        }
        call_.add_swaps(i);
        binding(i).set_written(true);
      }
      const v1::Array& a = binding(first).buffer();
      const v1::Array& b = binding(second).buffer();
      if (a.size_bytes() != b.size_bytes() || !BufferFits(first, second) ||
          !BufferFits(second, first)) {
        return Invalid("--swap needs buffers of one type and size, and ", Name(first), " and ",
                       Name(second), " differ: give one as like:", Name(first));
      }
    }
    return absl::OkStatus();
  }

  absl::Status ChooseOutputs() {
    for (const std::string& name : submission_.outputs()) {
      ENCKE_ASSIGN(const int i, FindBuffer("--out", name));
      binding(i).set_returned(true);
    }
    for (const std::string& name : submission_.keep()) {
      ENCKE_ASSIGN(const int i, FindBuffer("--keep", name));
      if (binding(binding(i).has_same_as() ? binding(i).same_as() : i).buffer().size_bytes() == 0) {
        return Invalid("--keep ", name, " is empty, so there is nothing to keep");
      }
      binding(i).set_kept(true);
    }
    // A job that keeps buffers returns only what is requested, so intermediates stay on workers.
    for (v1::Binding& bound : *call_.mutable_bindings()) {
      if (bound.written() && submission_.keep().empty() &&
          (submission_.return_written() || IsInline(bound.buffer()))) {
        bound.set_returned(true);
      }
    }
    // A client that waits for a detached job later may ask for a buffer by any of its aliases.
    for (v1::Binding& bound : *call_.mutable_bindings()) {
      if (submission_.detached() && bound.has_same_as() && binding(bound.same_as()).returned()) {
        bound.set_returned(true);
      }
    }
    return absl::OkStatus();
  }

  absl::Status ComputeWorkload() {
    v1::Workload& workload = *call_.mutable_workload();
    uint64_t inline_bytes = 0;
    for (const v1::SymbolValue& symbol : call_.symbols()) inline_bytes += symbol.data().size();
    for (int i = 0; i < count(); ++i) {
      const v1::Binding& bound = binding(i);
      if (bound.has_bytes()) AddIntegers(bound.bytes(), parameter(i), workload);
      inline_bytes += bound.bytes().size();
      if (!bound.has_buffer()) continue;
      const v1::Array& array = bound.buffer();
      workload.set_bytes(workload.bytes() + array.size_bytes());
      if (array.has_data() || (bound.returned() && IsInline(array))) {
        inline_bytes += array.size_bytes();
      }
    }
    if (inline_bytes <= kMaxInlineBytes) return absl::OkStatus();
    return Invalid("the job has ", inline_bytes, " bytes inline, past the limit of ",
                   FormatBytes(kMaxInlineBytes), ": send large arrays as buffers");
  }

  const v1::Signature& signature_;
  const v1::Submission& submission_;
  v1::Call& call_;
  absl::InlinedVector<const v1::Argument*, 16> given_;
};

absl::StatusOr<v1::Signature> ImpliedSignature(const v1::Reading& reading,
                                               const v1::Submission& submission) {
  const bool binary = reading.program().has_binary() && reading.diagnostics().empty();
  const auto unreadable = [&](absl::string_view remedy) {
    if (binary) {
      return Invalid("a binary does not tell its parameters: give its source too, or else no ",
                     "symbols, and every argument by position and with its type, as in --arg ",
                     "0=int32:5 --arg 1=@x.npy");
    }
    return absl::AbortedError(absl::StrCat("the kernel's declaration could not be read:\n",
                                           reading.diagnostics(), "Correct the source. ", remedy));
  };
  if (reading.program().entry().empty() && !binary) {
    return unreadable("If it is right for its device, name the kernel with --kernel.");
  }
  if (!submission.symbols().empty()) return unreadable("Until then no symbol can be set.");
  const int count = submission.arguments_size();
  v1::Signature signature;
  signature.set_name(KernelName(reading));
  for (int i = 0; i < count; ++i) signature.add_parameters();
  for (const v1::Argument& argument : submission.arguments()) {
    const std::optional<int> position = AsPosition(argument.name(), kMaxArguments);
    std::optional<v1::Parameter> parameter = ImpliedParameter(argument, reading.program().api());
    if (!position || !parameter) {
      return unreadable(
          "If it is right for its device, give every argument by position and with its type, as "
          "in --arg 0=int32:5 --arg 1=@x.npy.");
    }
    if (*position >= count) {
      return Invalid("argument ", *position, " leaves a gap: number the arguments from 0");
    }
    if (argument.has_local_bytes()) signature.set_uses_groups(true);
    *signature.mutable_parameters(*position) = *std::move(parameter);
  }
  return signature;
}

absl::StatusOr<v1::Call> BindWhole(const v1::Signature& signature, v1::Api api,
                                   const v1::Submission& submission) {
  ENCKE_ASSIGN(v1::Call call, BindArguments(signature, submission));
  ENCKE_TRY(BindLaunch(submission.launch(), signature, api, call));
  BindCost(signature, call);
  ENCKE_TRY(BindRounds(submission.rounds(), call));
  return call;
}

}  // namespace

absl::StatusOr<v1::Call> BindTo(const v1::Signature& signature, const std::string& diagnostics,
                                v1::Api api, const v1::Submission& submission) {
  absl::StatusOr<v1::Call> call = BindWhole(signature, api, submission);
  if (call.ok() || !absl::StrContains(diagnostics, "error: ")) return call;
  // The signature of a source with errors is a cautious guess, so they are the likelier cause.
  return absl::AbortedError(
      absl::StrCat("the source has errors:\n", diagnostics,
                   "If it is right for its device: ", call.status().message()));
}

std::optional<v1::Parameter> ImpliedParameter(const v1::Argument& argument, v1::Api api) {
  v1::Parameter parameter;
  parameter.set_lanes(1);
  if (argument.has_text()) {
    const ScalarType* type = TypePrefixOf(argument.text());
    if (type == nullptr) return std::nullopt;
    const uint32_t lanes = std::ranges::count(argument.text(), ',') + 1;
    parameter.set_kind(v1::Parameter::VALUE);
    parameter.set_scalar(type->name);
    parameter.set_lanes(lanes);
    parameter.set_element_bytes(type->bytes() * (lanes == 3 && api == v1::API_OPENCL ? 4 : lanes));
  } else if (argument.has_local_bytes()) {
    parameter.set_kind(v1::Parameter::LOCAL);
  } else {
    const v1::Array& array = argument.array();
    if (array.has_zeros() && array.dtype().empty() && array.size_bytes() == 0) return std::nullopt;
    parameter.set_kind(v1::Parameter::BUFFER);
    parameter.set_written(true);
  }
  return parameter;
}

absl::StatusOr<v1::Call> BindArguments(const v1::Signature& signature,
                                       const v1::Submission& submission) {
  if (std::max({submission.arguments_size(), submission.outputs_size(), submission.keep_size(),
                submission.swaps_size()}) > kMaxArguments) {
    return TooManyArguments();
  }
  v1::Call call;
  ENCKE_TRY(Binder(signature, submission, call).BindAll());
  return call;
}

std::optional<v1::Workload> WorkloadOf(const v1::Signature& signature, v1::Call call) {
  const v1::Launch given = std::move(*call.mutable_launch());
  const v1::Api api = given.shared_bytes() > 0 ? v1::API_CUDA : v1::API_OPENCL;
  call.clear_launch();
  call.clear_workload();
  if (call.bindings_size() < signature.parameters_size() ||
      !BindProgramsLaunch(given, signature, api, call).ok()) {
    return std::nullopt;
  }
  v1::Workload& workload = *call.mutable_workload();
  for (int i = 0; i < call.bindings_size(); ++i) {
    const v1::Binding& binding = call.bindings(i);
    workload.set_bytes(workload.bytes() + binding.buffer().size_bytes());
    if (i >= signature.parameters_size()) continue;
    if (signature.parameters(i).kind() != v1::Parameter::VALUE) continue;
    if (binding.bytes().size() != signature.parameters(i).element_bytes()) return std::nullopt;
    AddIntegers(binding.bytes(), signature.parameters(i), workload);
  }
  BindCost(signature, call);
  return std::move(workload);
}

const std::string& KernelName(const v1::Reading& reading) {
  if (reading.has_signature()) return reading.signature().name();
  const v1::Program& program = reading.program();
  return program.entry().empty() ? program.binary().name() : program.entry();
}

absl::StatusOr<v1::Call> Bind(const v1::Reading& reading, const v1::Submission& submission) {
  if (!reading.refusal().empty()) return Invalid(reading.refusal());
  if (!reading.wanted().empty()) {
    return Invalid("the source includes ", Quoted(reading.wanted(0).spelling()),
                   ": answer every include that Prepare asks for");
  }
  if (submission.arguments_size() > kMaxArguments) return TooManyArguments();
  const v1::Api api = reading.program().api();
  if (reading.has_signature())
    return BindTo(reading.signature(), reading.diagnostics(), api, submission);
  ENCKE_ASSIGN(const v1::Signature signature, ImpliedSignature(reading, submission));
  return BindWhole(signature, api, submission);
}

}  // namespace encke::kernels
