#include "worker/executors/workarounds.h"

#include "proto/defects.h"

namespace encke::worker {

void ApplyWorkaround(const std::string& workaround, v1::Program& program) {
  for (v1::Program& linked : *program.mutable_linked()) ApplyWorkaround(workaround, linked);
  if (workaround == schema::kWithoutBarriers && !program.files().empty()) {
    program.mutable_files(0)->set_text(program.barrier_free());
    program.mutable_files(0)->clear_if_unoptimised();
    program.set_loops_over_threads(true);
    return;
  }
  // The user's text begins with a #line, and so keeps its line numbers.
  const auto erase = [&](std::initializer_list<const char*> words) {
    for (const char* word : words) {
      program.mutable_files(0)->mutable_text()->insert(
          0, absl::StrCat("#undef ", word, "\n#define ", word, "\n"));
    }
  };
  if (workaround == schema::kUnoptimised) {
    program.add_build_options("-cl-opt-disable");
    for (v1::ProgramFile& file : *program.mutable_files()) {
      std::string& text = *file.mutable_text();
      for (const v1::ProgramFile::Insertion& insertion : file.if_unoptimised()) {
        text.insert(text.size() - std::min<size_t>(text.size(), insertion.bytes_after()),
                    insertion.text());
      }
    }
  }
  // A function that is inline and not static may be left without a definition.
  if (workaround == schema::kWithoutStatic) erase({"static", "inline", "__inline", "__inline__"});
  if (workaround == schema::kWithoutRestrict) erase({"restrict", "__restrict", "__restrict__"});
}

}  // namespace encke::worker
