// The JSON file that --variant names.
#pragma once

#include <filesystem>
#include <string>

#include "cli/input/request_flags.h"

namespace encke::cli {

struct VariantFile {
  // `arguments` are the names of the job's. Paths in the file are relative to its folder.
  static absl::StatusOr<VariantFile> Read(const std::filesystem::path& path,
                                          const RequestFlags& job, const Words& arguments);

  std::string name;
  // As if it had been typed after `encke run`.
  RequestFlags flags;
};

}  // namespace encke::cli
