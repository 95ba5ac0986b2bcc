#include "worker/workarounds.h"

#include <set>

#include "proto/defects.h"

namespace encke::worker {

void ApplyWorkaround(const std::string& workaround, v1::Program& program) {
  // The user's text begins with a #line, and so keeps its line numbers.
  const auto erase = [&](std::initializer_list<const char*> words) {
    for (const char* word : words) {
      program.mutable_files(0)->mutable_text()->insert(
          0, absl::StrCat("#undef ", word, "\n#define ", word, "\n"));
    }
  };
  if (workaround == kUnoptimised) program.add_build_options("-cl-opt-disable");
  // A function that is inline and not static may be left without a definition.
  if (workaround == kWithoutStatic) erase({"static", "inline", "__inline", "__inline__"});
  if (workaround == kWithoutRestrict) erase({"restrict", "__restrict", "__restrict__"});
}

absl::Status WorkAround(const v1::Runtime& runtime, const std::vector<v1::Need>& hazards,
                        v1::Program& program) {
  std::set<std::string> workarounds;
  for (const v1::Need& hazard : hazards) {
    const v1::Defect* defect = schema::DefectOf(runtime, hazard.capability());
    if (defect == nullptr) continue;
    if (defect->workaround().empty()) {
      return absl::FailedPreconditionError(schema::DescribeHazard(hazard));
    }
    workarounds.insert(defect->workaround());
  }
  // Only an optimiser moves an address into a function. And in a program that Clang could not read,
  // `static` may have another meaning.
  if (workarounds.contains(kUnoptimised)) workarounds.erase(kWithoutStatic);
  if (program.files().empty()) return absl::OkStatus();
  for (const std::string& workaround : workarounds) ApplyWorkaround(workaround, program);
  return absl::OkStatus();
}

}  // namespace encke::worker
