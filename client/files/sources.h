// Gathers a kernel's source files, headers and binary into the message for the broker.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/kernel.h"

namespace encke::client {

class Sources {
 public:
  // Reads the main file, the forced includes and the binary.
  static absl::StatusOr<Sources> Read(const KernelOptions& options,
                                      const std::string& buffer_prefix = {});

  // Adds the header that the reader asked for, or records that it does not exist.
  absl::Status Answer(const v1::WantedInclude& wanted);

  // Reads the source on this host, and answers what the reader asks for until it has all it needs.
  absl::StatusOr<v1::Reading> ReadWith(
      absl::FunctionRef<absl::StatusOr<v1::Reading>(const v1::KernelSource&)> reader);

  const v1::KernelSource& source() const { return source_; }
  // The content of a binary that is too large to be inline, and so goes to the broker's store.
  const std::string& binary_bytes() const { return binary_bytes_; }

 private:
  // Returns the file's index. A file that is reached by several paths is added once.
  absl::StatusOr<uint32_t> AddFile(const std::filesystem::path& path);
  absl::StatusOr<uint32_t> AddText(const std::filesystem::path& path, std::string text);
  std::optional<std::filesystem::path> FindInMemory(const v1::WantedInclude& wanted) const;
  std::optional<std::filesystem::path> Find(const v1::WantedInclude& wanted) const;

  v1::KernelSource source_;
  std::string binary_bytes_;
  std::vector<std::filesystem::path> include_dirs_;
  std::map<std::string, std::string> headers_;
  // The folder of each file in `source_`.
  std::vector<std::filesystem::path> folders_;
  std::map<std::filesystem::path, uint32_t> index_by_real_path_;
  uint64_t text_bytes_ = 0;
  size_t include_count_ = 0;
};

}  // namespace encke::client
