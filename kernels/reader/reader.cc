#include "kernels/reader/reader.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "kernels/reader/device_macros.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/feature_guards.h"
#include "kernels/reader/flatten.h"
#include "kernels/reader/group_use.h"
#include "kernels/reader/host/device_code.h"
#include "kernels/reader/host/nvcc_environment.h"
#include "kernels/reader/host/tokens.h"
#include "kernels/reader/mangling.h"
#include "kernels/reader/needs.h"
#include "kernels/reader/parse.h"
#include "kernels/reader/program_interface.h"
#include "kernels/reader/signature.h"

namespace encke::kernels {
namespace {

// Gives computed includes the spellings that the preprocessor arrived at. False if none was new.
absl::StatusOr<bool> LearnSpellings(const ParseDiagnostics& notes, Flattener& flattener) {
  bool learned = false;
  for (const ParseDiagnostics::Missing& missing : notes.missing) {
    HeaderUse* use = flattener.ComputedAt(missing.file, missing.offset);
    if (use == nullptr || use->spelling == missing.spelling) continue;
    if (!use->spelling.empty()) {
      return Invalid("one #include names both '", use->spelling, "' and '", missing.spelling,
                     "' through a macro: give each header a directive of its own");
    }
    use->spelling = missing.spelling;
    use->angled = missing.angled;
    learned = true;
  }
  return learned;
}

// `reading` must already have its program, with the entry as the user named it.
void Describe(clang::ASTContext& context, const ParseDiagnostics& notes, const ScanResult& names,
              const NameSet& launched, v1::Reading& reading) {
  const std::string name = reading.program().entry();
  const absl::StatusOr<Entry> entry = FindEntry(context, name, launched);
  if (!entry.ok()) {
    const std::string problem = Printable(entry.status().message());
    const bool source_is_valid = notes.errors.empty() || OnlyProbeFailed(context, notes);
    if (source_is_valid && !SkippedNames(notes, names).contains(name)) {
      reading.set_refusal(notes.log.empty() ? problem : problem + "\n" + notes.log);
    } else {
      reading.set_diagnostics("As far as it could be read, " + problem + "\n");
    }
    return;
  }
  reading.mutable_program()->set_entry(IsForLambda(name) ? name : ValidUtf8(entry->expression));
  std::optional<v1::Signature> signature = SignatureOf(*entry, notes, names);
  if (!signature) return;
  for (const v1::Symbol& symbol : signature->symbols()) {
    reading.mutable_program()->add_symbols(symbol.name());
  }
  if (IsForLambda(name)) RequirePort("it is for a lambda of the host", *signature);
  *reading.mutable_signature() = *std::move(signature);
}

std::string EntryName(const v1::KernelSource& source) {
  absl::string_view name = absl::StripAsciiWhitespace(source.entry());
  absl::ConsumePrefix(&name, "&");
  absl::ConsumePrefix(&name, "::");
  return std::string(name);
}

// Code for another architecture than the one that was read might write a variable.
bool IsStateless(const v1::Reading& reading, const ScanResult& names) {
  constexpr char kArchitecture[] = "__CUDA_ARCH*";
  return reading.has_signature() && reading.diagnostics().empty() &&
         std::ranges::none_of(reading.signature().variables(), &v1::Variable::written) &&
         !AnyMatchesPattern(names.tested, kArchitecture) &&
         !AnyMatchesPattern(names.in_macro_bodies, kArchitecture);
}

// Returns notes whose offsets refer to `program` as given, before any host code was erased.
ParseDiagnostics ReadProgram(const v1::Program& program, const Flattener& flattener,
                             v1::Reading& reading) {
  const bool cuda = program.api() == v1::API_CUDA;
  const std::string probe = cuda ? EntryProbe(program.entry()) : "";
  const std::optional<host::DeviceCode> device =
      cuda ? host::DeviceCodeOf(program, flattener.names(), probe) : std::nullopt;
  *reading.mutable_program() = device ? device->program : program;
  v1::Program probed = reading.program();
  *probed.mutable_files(0)->mutable_text() += probe;
  ParseDiagnostics notes =
      Parse(probed, [&](clang::ASTContext& context, const ParseDiagnostics& so_far) {
        Describe(context, so_far, device ? device->names : flattener.names(),
                 device ? device->launched : NameSet(), reading);
      });
  reading.set_diagnostics(notes.log + reading.diagnostics());
  if (cuda) {
    reading.mutable_program()->set_stateless(
        IsStateless(reading, device ? device->names : flattener.names()));
  }
  if (!device) return notes;
  if (!notes.errors.empty()) *reading.mutable_diagnostics() += device->notes;
  return flattener.HasComputed() ? host::Tokenize(program, false).notes : ParseDiagnostics();
}

// Only the extensions that the program was told of are on. Whether code that uses another builds
// is for a device to say.
ParseDiagnostics ReadWholeProgram(const v1::KernelSource& source, const v1::Program& program,
                                  v1::Reading& reading) {
  *reading.mutable_program() = program;
  std::string extensions = "-cl-ext=-all,+cl_clang_storage_class_specifiers";
  for (const std::string& name : source.device().extensions()) extensions += ",+" + name;
  const auto describe = [&](clang::ASTContext& context, const ParseDiagnostics& so_far) {
    if (!so_far.errors.empty() || !so_far.missing.empty() || !source.linked().empty()) return;
    if (auto found = InterfaceOf(context, source.target())) {
      found->set_log(so_far.warnings);
      *reading.mutable_interface() = *std::move(found);
    }
  };
  ParseDiagnostics notes = Parse(program, describe, {extensions});
  reading.set_diagnostics(notes.log);
  return notes;
}

v1::Reading ReadFlattened(const v1::KernelSource& source, Flattener& flattener) {
  // Each further round has resolved at least one more computed include.
  while (true) {
    v1::Reading reading;
    for (v1::WantedInclude& wanted : flattener.Wanted()) *reading.add_wanted() = std::move(wanted);
    if (!reading.wanted().empty()) return reading;

    v1::Program program = flattener.Flatten();
    program.set_entry(EntryName(source));
    const ParseDiagnostics notes = source.target() == v1::KERNEL
                                       ? ReadProgram(program, flattener, reading)
                                       : ReadWholeProgram(source, program, reading);
    const absl::StatusOr<bool> learned = LearnSpellings(notes, flattener);
    if (!learned.ok()) {
      reading.set_refusal(Printable(learned.status().message()));
    } else if (*learned) {
      continue;
    }
    if (!reading.refusal().empty()) {
      reading.clear_program();
      reading.clear_signature();
    }
    return reading;
  }
}

v1::Reading ReadPinned(const v1::KernelSource& source, const std::string& pins) {
  Flattener flattener(source, pins);
  return ReadFlattened(source, flattener);
}

void AddLinked(v1::KernelSource linked, v1::Reading& reading) {
  linked.set_target(v1::COMPILED_OBJECT);
  Flattener flattener(linked);
  v1::Reading other = ReadFlattened(linked, flattener);
  if (!other.has_program()) {
    reading.Clear();
    return reading.set_refusal("a linked source lacks a header; prepare it on its own first");
  }
  const ScanResult& names = flattener.names();
  if (reading.has_signature() && (AnyMatchesPattern(names.code, kGroupBuiltIns) ||
                                  AnyMatchesPattern(names.in_macro_bodies, kGroupBuiltIns))) {
    reading.mutable_signature()->set_uses_groups(true);
  }
  reading.mutable_program()->add_linked()->Swap(other.mutable_program());
}

}  // namespace

Findings ReadSource(const v1::KernelSource& source) {
  Flattener flattener(source);
  v1::Reading reading = ReadFlattened(source, flattener);
  const ScanResult& names = flattener.names();
  for (const v1::KernelSource& linked : source.linked()) {
    if (reading.has_program()) AddLinked(linked, reading);
  }
  // The host's macros may choose a header that a macro names, which is settled before host code is.
  if (source.api() == v1::API_CUDA && !reading.diagnostics().empty() && flattener.HasComputed()) {
    v1::Reading as_for_nvcc = ReadPinned(source, host::HostMacroDefinitions(names));
    if (as_for_nvcc.diagnostics().empty() && as_for_nvcc.refusal().empty()) reading = as_for_nvcc;
  }
  if (source.api() != v1::API_OPENCL || !reading.has_signature() || source.has_device()) {
    return {reading, reading.program()};
  }
  std::string pins;
  v1::Program portable = reading.program();
  if (TestsDevice(names)) {
    const std::string plain_pins = PinDeviceMacros(source, names, AssumedDevice::kPlainDevice);
    const v1::Reading plain = ReadPinned(source, plain_pins);
    if (!plain.wanted().empty()) return {plain, {}};
    const auto differs = [&](const v1::Reading& other) {
      return other.has_signature() && !TakesSameArguments(other.signature(), reading.signature());
    };
    if (plain.has_signature() && (plain.diagnostics().empty() || !reading.diagnostics().empty())) {
      portable = plain.program();
      // If the parameters depend on the device, a job's data would mean different things on
      // different devices. Every device then compiles the source as the plainest device would.
      if (differs(plain) ||
          differs(
              ReadPinned(source, PinDeviceMacros(source, names, AssumedDevice::kEveryFeature)))) {
        pins = plain_pins;
        reading = plain;
      }
    }
  }
  ApplyFeatureGuards(
      names, [&](const std::string& more) { return ReadPinned(source, pins + more); }, reading);
  return {reading, portable};
}

}  // namespace encke::kernels
