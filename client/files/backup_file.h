// Writes and reads the file of `encke backup`. v1::BackupFrame describes the format.
#pragma once

#include <filesystem>
#include <functional>

#include "base/files.h"
#include "encke/v1/cluster.pb.h"
#include "transport/extent.h"

namespace encke::client {

class BackupWriter {
 public:
  static absl::StatusOr<BackupWriter> Create(const std::filesystem::path& path);

  // For a buffer's frame, returns the range of the file that the caller must fill with its bytes.
  absl::StatusOr<transport::FileRange> Add(const v1::BackupFrame& frame);
  // Removes the last frame.
  void Undo() { size_bytes_ = last_frame_; }
  absl::Status Commit() { return file_.CommitDurably(); }

 private:
  explicit BackupWriter(PendingFile file) : file_(std::move(file)) {}
  absl::Status Append(absl::string_view bytes);

  PendingFile file_;
  uint64_t size_bytes_ = 0;
  uint64_t last_frame_ = 0;
};

class BackupReader {
 public:
  // Verifies the whole file. Returns INVALID_ARGUMENT if it is damaged, too new or not a backup.
  static absl::StatusOr<BackupReader> Open(const std::filesystem::path& path);

  const v1::BackupContents& contents() const { return contents_; }
  // `visit` gets each frame and, for a buffer, the range of the file that holds its bytes.
  using Visitor = std::function<absl::Status(v1::BackupFrame&, const transport::FileRange&)>;
  absl::Status ForEach(const Visitor& visit) const;

 private:
  BackupReader(std::filesystem::path path, Fd file, uint64_t size_bytes)
      : path_(std::move(path)), file_(std::move(file)), size_bytes_(size_bytes) {}
  absl::StatusOr<std::string> Read(uint64_t& offset, uint64_t size_bytes) const;
  absl::Status CheckFormat() const;
  absl::Status CheckBuffer(const v1::Array& buffer, const transport::FileRange& bytes) const;
  absl::Status Damaged(absl::string_view cause) const;

  std::filesystem::path path_;
  Fd file_;
  uint64_t size_bytes_;
  v1::BackupContents contents_;
};

}  // namespace encke::client
