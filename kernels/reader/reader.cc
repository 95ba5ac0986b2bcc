#include "kernels/reader/reader.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "base/text.h"
#include "kernels/reader/device_macros.h"
#include "kernels/reader/entry.h"
#include "kernels/reader/flatten.h"
#include "kernels/reader/guards.h"
#include "kernels/reader/parse.h"
#include "kernels/reader/signature.h"

namespace encke::kernels {
namespace {

// Gives computed includes the spellings that the preprocessor arrived at. False if none was new.
absl::StatusOr<bool> LearnSpellings(const ParseNotes& notes, Flattener& flattener) {
  bool learned = false;
  for (const ParseNotes::Missing& missing : notes.missing) {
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

// `reading` has its program.
void Describe(clang::ASTContext& context, const ParseNotes& notes, const Scan& names,
              const std::string& name, v1::Reading& reading) {
  const absl::StatusOr<Entry> entry = FindEntry(context, name);
  if (!entry.ok()) {
    const std::string problem = Printable(entry.status().message());
    const bool sound = notes.errors.empty() || OnlyProbeFailed(context, notes);
    if (sound && !HiddenWords(notes, names).contains(name)) {
      reading.set_refusal(notes.log.empty() ? problem : problem + "\n" + notes.log);
    } else {
      reading.set_diagnostics("As far as it could be read, " + problem + "\n");
    }
    return;
  }
  reading.mutable_program()->set_entry(ValidUtf8(entry->expression));
  std::optional<v1::Signature> signature = SignatureOf(*entry, notes, names);
  if (!signature) return;
  for (const v1::Symbol& symbol : signature->symbols()) {
    reading.mutable_program()->add_symbols(symbol.name());
  }
  *reading.mutable_signature() = *std::move(signature);
}

std::string EntryName(const v1::KernelSource& source) {
  absl::string_view name = absl::StripAsciiWhitespace(source.entry());
  absl::ConsumePrefix(&name, "&");
  absl::ConsumePrefix(&name, "::");
  return std::string(name);
}

v1::Reading ReadFlattened(const v1::KernelSource& source, Flattener& flattener) {
  const std::string name = EntryName(source);
  // Each further round has resolved at least one more computed include.
  while (true) {
    v1::Reading reading;
    for (v1::WantedInclude& wanted : flattener.Wanted()) *reading.add_wanted() = std::move(wanted);
    if (!reading.wanted().empty()) return reading;

    v1::Program probed = flattener.Flatten();
    probed.set_entry(name);
    *reading.mutable_program() = probed;
    if (source.api() == v1::API_CUDA) *probed.mutable_files(0)->mutable_text() += EntryProbe(name);
    const ParseNotes notes = Parse(probed, [&](clang::ASTContext& context, const ParseNotes& met) {
      Describe(context, met, flattener.names(), name, reading);
    });
    reading.set_diagnostics(notes.log + reading.diagnostics());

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
  Flattener flattener(source);
  flattener.Pin(pins);
  return ReadFlattened(source, flattener);
}

}  // namespace

Findings ReadSource(const v1::KernelSource& source) {
  Flattener flattener(source);
  v1::Reading reading = ReadFlattened(source, flattener);
  const Scan& names = flattener.names();
  if (source.api() != v1::API_OPENCL || !reading.has_signature()) {
    return {reading, reading.program()};
  }
  std::string pins;
  v1::Program portable = reading.program();
  if (TestsDevice(names)) {
    const std::string plain_pins = PinDeviceMacros(source, names, Assumed::kPlainDevice);
    const v1::Reading plain = ReadPinned(source, plain_pins);
    if (!plain.wanted().empty()) return {plain, {}};
    const auto differs = [&](const v1::Reading& other) {
      return other.has_signature() && !TakesSameArguments(other.signature(), reading.signature());
    };
    if (plain.has_signature() && (plain.diagnostics().empty() || !reading.diagnostics().empty())) {
      portable = plain.program();
      // If the parameters depend on the device, a job's data would mean one thing here and another
      // there. Every device then compiles the source as the plainest would.
      if (differs(plain) ||
          differs(ReadPinned(source, PinDeviceMacros(source, names, Assumed::kEveryFeature)))) {
        pins = plain_pins;
        reading = plain;
      }
    }
  }
  WeighGuards(
      names, [&](const std::string& more) { return ReadPinned(source, pins + more); }, reading);
  return {reading, portable};
}

}  // namespace encke::kernels
