// Gathers a kernel's files.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/kernel.h"

namespace encke::client {

class Sources {
 public:
  // Reads the main file, the forced includes and the binary.
  static absl::StatusOr<Sources> Read(const KernelOptions& options,
                                      const std::string& buffer_prefix = {});

  // Adds the header, or notes that there is none.
  absl::Status Answer(const v1::WantedInclude& wanted);

  const v1::KernelSource& source() const { return source_; }
  // Of a binary that goes to the broker's store.
  const std::string& binary_bytes() const { return binary_bytes_; }

 private:
  // The file's index, which is the same by whichever path it is reached.
  absl::StatusOr<uint32_t> AddFile(const std::filesystem::path& path);
  absl::StatusOr<uint32_t> AddText(const std::filesystem::path& path, std::string text);
  std::optional<std::filesystem::path> Find(const v1::WantedInclude& wanted) const;

  v1::KernelSource source_;
  std::string binary_bytes_;
  std::vector<std::filesystem::path> include_dirs_;
  // Of each file in the source.
  std::vector<std::filesystem::path> folders_;
  std::map<std::filesystem::path, uint32_t> index_by_real_path_;
  uint64_t text_bytes_ = 0;
  size_t include_count_ = 0;
};

}  // namespace encke::client
