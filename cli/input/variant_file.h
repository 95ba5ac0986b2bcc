// Reads the JSON file that --variant names, which describes another kernel variant for a job.
#pragma once

#include <filesystem>
#include <string>

#include "cli/input/request_flags.h"

namespace encke::cli {

struct VariantFile {
  // `arguments` are the names of the job's parameters. Paths in the file are relative to its
  // folder.
  static absl::StatusOr<VariantFile> Read(const std::filesystem::path& path,
                                          const RequestFlags& job, const Words& arguments);

  std::string name;
  // The file's members, as if they had been typed after `encke run`.
  RequestFlags flags;
};

}  // namespace encke::cli
