// `encke backup` saves a running pool's state to a file, and `encke restore` loads it again.
#include "cli/commands/common.h"

namespace encke::cli {
namespace {

Outcome ReportBackup(const char* verb, const absl::StatusOr<v1::BackupContents>& contents,
                     const CommonFlags& common) {
  ENCKE_TRY(contents.status());
  const uint64_t buffers = contents->buffers_size();
  const uint64_t missing = contents->elsewhere_size();
  uint64_t bytes = 0;
  for (const v1::Array& buffer : contents->buffers()) bytes += buffer.size_bytes();
  Print(common.json
            ? Dump({{"tuples", contents->tuples()},
                    {"buffers", buffers},
                    {"buffer_bytes", bytes},
                    {"missing_buffers", missing}})
            : absl::StrCat(verb, " ", Counted(contents->tuples(), "tuple"), " and ",
                           Counted(buffers, "large buffer"), " (", FormatBytes(bytes), ").\n"));
  if (missing > 0) {
    PrintStderr(absl::StrCat("The backup lacks ", Counted(missing, "buffer"),
                             " of the pool, which no worker within reach had.\n"));
  }
  return ExitStatus::kDone;
}

Outcome BackUpPool(const CommonFlags& common, const std::string& file) {
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  return ReportBackup("Saved", pool.Backup(file), common);
}

Outcome RestorePool(const CommonFlags& common, const std::string& file) {
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const ExitStatus status, ReportBackup("Restored", pool.Restore(file), common));
  if (const auto tokens = pool.ListTokens(); tokens.ok() && !tokens->empty()) {
    PrintStderr(
        "In a new pool, tokens that were revoked after this backup work again; check "
        "`encke token list`.\n");
  }
  return status;
}

}  // namespace

void AddBackupCommands(Syntax& program) {
  auto& file = program.NewFlags<std::string>();
  Syntax backup =
      program.Command("backup", "Save a running pool's jobs, models and tuples", BackUpPool, file);
  backup.Value("file", "FILE", file, "It is replaced only by a whole backup")->required();
  Syntax restore = program.Command("restore", "Load a backup into a running pool that has no jobs",
                                   RestorePool, file);
  restore.Value("file", "FILE", file, "From `encke backup`")->required();
}

}  // namespace encke::cli
