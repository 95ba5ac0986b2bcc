#include "tuplespace/sqlite/sqlite_store.h"

#include <sqlite3.h>

#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "base/disk.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/text.h"
#include "base/unique_handle.h"
#include "base/units.h"
#include "tuplespace/sqlite/disk_reserve.h"

namespace encke::tuplespace {
namespace {

// "Enck" in ASCII.
constexpr int64_t kApplicationId = 0x456e636b;
constexpr int64_t kSchemaVersion = 1;
constexpr int kBusyTimeoutMs = 5000;
constexpr uintmax_t kSmallestDatabaseBytes = 512;

// Values are in a rowid table, whose inner pages hold no part of them, and keys are in its index.
// Beginning a term resets last_batch, so that no batch of another term is mistaken for a repeat.
constexpr const char* kSchema = R"(
  CREATE TABLE position (term INTEGER NOT NULL, last_batch INTEGER NOT NULL);
  INSERT INTO position VALUES (0, 0);
  CREATE TABLE entries (key BLOB NOT NULL UNIQUE, checksum INTEGER NOT NULL, value BLOB NOT NULL);
)";

// With the default page size, a result with 4 KiB of output overflows its page, and each page costs
// two writes. Debian's SQLite overwrites deleted data by default, which doubles the writes.
constexpr const char* kSettings = R"(
  PRAGMA page_size = 16384;
  PRAGMA synchronous = FULL;
  PRAGMA secure_delete = OFF;
  PRAGMA journal_size_limit = 16777216;
  PRAGMA wal_autocheckpoint = 512;
  PRAGMA cache_size = -16384;
)";

// SQLite checks the structure of a file, but not what the rows hold.
int64_t EntryChecksum(absl::string_view key, absl::string_view value) {
  return static_cast<int64_t>(Checksum(key) * 31 + Checksum(value));
}

absl::string_view BlobColumn(sqlite3_stmt* row, int column) {
  const void* bytes = sqlite3_column_blob(row, column);
  return {static_cast<const char*>(bytes), static_cast<size_t>(sqlite3_column_bytes(row, column))};
}

class SqliteStore final : public Store {
 public:
  explicit SqliteStore(std::filesystem::path file)
      : file_(std::move(file)), reserve_(file_.string() + "-reserve") {}

  absl::Status Open() {
    // SQLite would take a file of one byte for an empty one, and overwrite it.
    std::error_code error;
    const uintmax_t bytes = std::filesystem::file_size(file_, error);
    if (!error && bytes > 0 && bytes < kSmallestDatabaseBytes) return Damaged("too short");

    sqlite3* handle = nullptr;
    const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    const int code = sqlite3_open_v2(file_.c_str(), &handle, flags, nullptr);
    database_.reset(handle);
    ENCKE_TRY(Check(code));
    if (sqlite3_db_readonly(handle, "main") == 1) return Check(SQLITE_READONLY);
    sqlite3_busy_timeout(handle, kBusyTimeoutMs);

    // Otherwise closing would checkpoint the write-ahead log into a file that may yet be refused.
    sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    ENCKE_TRY(RetryWhileFull([this] { return Execute(kSettings); }));
    if (error || bytes == 0) ENCKE_TRY(Execute("PRAGMA auto_vacuum = INCREMENTAL"));
    ENCKE_TRY(Transact([this] { return CreateOrIdentify(); }));
    ENCKE_TRY(PrepareStatements());
    ENCKE_TRY(Verify());
    sqlite3_db_config(handle, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
    ENCKE_TRY(Execute("PRAGMA journal_mode = WAL"));
    verified_ = true;
    reserve_.Refill();
    return absl::OkStatus();
  }

  absl::StatusOr<Position> BeginTerm(const Visitor& visit) override {
    Position position;
    ENCKE_TRY(Transact([&]() -> absl::Status {
      ENCKE_ASSIGN(const Position old, ReadPosition());
      position.term = old.term + 1;
      return WritePosition(position);
    }));
    ENCKE_TRY(Query("SELECT key, value FROM entries ORDER BY key", [&](sqlite3_stmt* row) {
      return visit(std::string(BlobColumn(row, 0)), std::string(BlobColumn(row, 1)));
    }));
    return position;
  }

  absl::Status Commit(const Batch& batch) override {
    ENCKE_TRY(Apply(batch));
    // The batch is durable whether or not this works, and the next commit tries again.
    Shrink().IgnoreError();
    reserve_.Refill();
    return absl::OkStatus();
  }

 private:
  absl::Status Apply(const Batch& batch) {
    return Transact([&]() -> absl::Status {
      ENCKE_ASSIGN(const Position stored, ReadPosition());
      if (batch.term != stored.term) {
        return absl::FailedPreconditionError(
            absl::StrCat("another broker has opened ", file_.string(), ": it is in term ",
                         stored.term, ", and this one in term ", batch.term));
      }
      if (batch.number == stored.last_batch && batch.number != 0) return absl::OkStatus();
      if (batch.number != stored.last_batch + 1) {
        return absl::FailedPreconditionError(
            absl::StrCat("batch ", batch.number, " does not follow batch ", stored.last_batch,
                         " in ", file_.string()));
      }
      for (const Write& write : batch.writes) ENCKE_TRY(Put(write));
      return WritePosition({batch.term, batch.number});
    });
  }

  // Returns the pages of deleted entries, such as forgotten results, to the file system. Small
  // steps keep the write-ahead log small. A file made without auto_vacuum only reuses free pages.
  absl::Status Shrink() {
    ENCKE_ASSIGN(int64_t free_pages, QueryNumber("PRAGMA freelist_count"));
    if (free_pages == 0) return absl::OkStatus();
    // The broker refuses jobs on a nearly full disk, so pages kept for reuse would never be reused.
    std::error_code error;
    const bool nearly_full = std::filesystem::space(file_, error).available < 128 * kMiB;
    const int64_t kept_pages = nearly_full ? 16 : 1024;
    if (free_pages < 2 * kept_pages) return absl::OkStatus();
    for (int64_t before = INT64_MAX; free_pages > kept_pages && free_pages < before;) {
      before = free_pages;
      ENCKE_TRY(Execute("PRAGMA incremental_vacuum(256)"));
      ENCKE_ASSIGN(free_pages, QueryNumber("PRAGMA freelist_count"));
    }
    if (free_pages > kept_pages) return absl::OkStatus();
    return Execute(nearly_full ? "PRAGMA wal_checkpoint(TRUNCATE)" : "PRAGMA wal_checkpoint");
  }

  using Statement = UniqueHandle<sqlite3_stmt, sqlite3_finalize>;
  using RowVisitor = absl::FunctionRef<absl::Status(sqlite3_stmt*)>;

  absl::Status Damaged(absl::string_view cause) const {
    return absl::DataLossError(
        absl::StrCat(file_.string(), " is damaged or is no database (", Printable(cause),
                     "); restore it from a backup, or move it away to start empty"));
  }

  // Converts SQLite's result code. It never returns FAILED_PRECONDITION, which means fenced.
  absl::Status Check(int code) const {
    if (code == SQLITE_OK || code == SQLITE_DONE) return absl::OkStatus();
    const auto describe = [&](absl::string_view remedy) {
      return absl::StrCat("cannot use ", file_.string(), ": ", sqlite3_errstr(code), "; ", remedy);
    };
    // SQLite has its own code for a full disk only where a plain write fails with ENOSPC.
    const bool may_be_full = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
    if (code == SQLITE_FULL || (may_be_full && !ProbeDiskRoom(file_.parent_path()).ok())) {
      return DiskIsFull(file_);
    }
    switch (code) {
      case SQLITE_CORRUPT:
      case SQLITE_NOTADB:
      case SQLITE_ERROR:
        return Damaged(sqlite3_errmsg(database_.get()));
      case SQLITE_CANTOPEN:
      case SQLITE_PERM:
      case SQLITE_READONLY:
        return absl::PermissionDeniedError(
            describe("its folder must exist, and this user must be able to write to both"));
      case SQLITE_BUSY:
        return absl::UnavailableError(describe("close the other program that has it open"));
      default:
        return absl::UnavailableError(describe("check its disk, quota and file size limit"));
    }
  }

  absl::Status Execute(const char* sql) {
    return Check(sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr));
  }

  absl::StatusOr<Statement> Prepare(const char* sql) {
    sqlite3_stmt* statement = nullptr;
    ENCKE_TRY(Check(sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr)));
    return Statement(statement);
  }

  absl::Status Run(const Statement& statement, RowVisitor visit) {
    const absl::Cleanup reset = [&] { sqlite3_reset(statement.get()); };
    int code = SQLITE_OK;
    while ((code = sqlite3_step(statement.get())) == SQLITE_ROW) ENCKE_TRY(visit(statement.get()));
    return Check(code);
  }

  absl::Status Run(const Statement& statement) {
    return Run(statement, [](sqlite3_stmt*) { return absl::OkStatus(); });
  }

  absl::Status Query(const char* sql, RowVisitor visit) {
    ENCKE_ASSIGN(const Statement statement, Prepare(sql));
    return Run(statement, visit);
  }

  absl::StatusOr<int64_t> QueryNumber(const char* sql) {
    int64_t number = 0;
    ENCKE_TRY(Query(sql, [&](sqlite3_stmt* row) {
      number = sqlite3_column_int64(row, 0);
      return absl::OkStatus();
    }));
    return number;
  }

  // Repeats `attempt` while the disk is full and room can be made. A checkpoint lets the
  // write-ahead log be reused from its start, so that is tried before the reserve is released.
  absl::Status RetryWhileFull(absl::FunctionRef<absl::Status()> attempt) {
    absl::Status status = attempt();
    for (bool first = true; absl::IsResourceExhausted(status); first = false) {
      if (!first && !reserve_.Release()) break;
      if (verified_) Execute("PRAGMA wal_checkpoint").IgnoreError();
      status = attempt();
    }
    return status;
  }

  absl::Status Transact(absl::FunctionRef<absl::Status()> body) {
    return RetryWhileFull([&] {
      absl::Status status = Execute("BEGIN IMMEDIATE");
      if (status.ok()) status = body();
      if (status.ok()) status = Execute("COMMIT");
      // After some errors SQLite has rolled back by itself.
      if (sqlite3_get_autocommit(database_.get()) == 0) Execute("ROLLBACK").IgnoreError();
      return status;
    });
  }

  absl::Status CreateOrIdentify() {
    ENCKE_ASSIGN(const int64_t application, QueryNumber("PRAGMA application_id"));
    ENCKE_ASSIGN(const int64_t version, QueryNumber("PRAGMA user_version"));
    ENCKE_ASSIGN(const int64_t tables, QueryNumber("SELECT count(*) FROM sqlite_schema"));
    if (application == 0 && version == 0 && tables == 0) {
      return Execute(absl::StrCat(kSchema, "PRAGMA application_id = ", kApplicationId,
                                  "; PRAGMA user_version = ", kSchemaVersion)
                         .c_str());
    }
    if (application != kApplicationId) {
      return Invalid(file_.string(),
                     " is another program's database; move it away or use another state folder");
    }
    if (version > kSchemaVersion) {
      return Invalid(file_.string(), " was written by a newer Encke (schema ", version,
                     ", and this one reads ", kSchemaVersion,
                     "); upgrade Encke or use another state folder");
    }
    return version == kSchemaVersion ? absl::OkStatus() : Damaged("no schema version");
  }

  absl::Status PrepareStatements() {
    ENCKE_ASSIGN(read_position_, Prepare("SELECT term, last_batch FROM position"));
    ENCKE_ASSIGN(write_position_, Prepare("UPDATE position SET term = ?1, last_batch = ?2"));
    ENCKE_ASSIGN(erase_, Prepare("DELETE FROM entries WHERE key = ?1"));
    ENCKE_ASSIGN(put_, Prepare("INSERT INTO entries VALUES (?1, ?2, ?3) "
                               "ON CONFLICT (key) DO UPDATE SET checksum = ?2, value = ?3"));
    return absl::OkStatus();
  }

  absl::Status Verify() {
    ENCKE_TRY(Query("PRAGMA integrity_check(1)", [this](sqlite3_stmt* row) {
      return BlobColumn(row, 0) == "ok" ? absl::OkStatus() : Damaged(BlobColumn(row, 0));
    }));
    ENCKE_TRY(ReadPosition().status());
    return Query("SELECT key, value, checksum FROM entries", [this](sqlite3_stmt* row) {
      const int64_t checksum = EntryChecksum(BlobColumn(row, 0), BlobColumn(row, 1));
      return checksum == sqlite3_column_int64(row, 2) ? absl::OkStatus()
                                                      : Damaged("an entry fails its checksum");
    });
  }

  absl::StatusOr<Position> ReadPosition() {
    std::optional<Position> position;
    ENCKE_TRY(Run(read_position_, [&](sqlite3_stmt* row) {
      position = Position{static_cast<uint64_t>(sqlite3_column_int64(row, 0)),
                          static_cast<uint64_t>(sqlite3_column_int64(row, 1))};
      return absl::OkStatus();
    }));
    if (!position) return Damaged("no term");
    return *position;
  }

  absl::Status WritePosition(const Position& position) {
    sqlite3_bind_int64(write_position_.get(), 1, static_cast<int64_t>(position.term));
    sqlite3_bind_int64(write_position_.get(), 2, static_cast<int64_t>(position.last_batch));
    return Run(write_position_);
  }

  absl::Status Bind(const Statement& statement, int parameter, const std::string& bytes) {
    return Check(
        sqlite3_bind_blob64(statement.get(), parameter, bytes.data(), bytes.size(), SQLITE_STATIC));
  }

  absl::Status Put(const Write& write) {
    if (!write.value) {
      ENCKE_TRY(Bind(erase_, 1, write.key));
      return Run(erase_);
    }
    const std::string value = write.value->Encode();
    ENCKE_TRY(Bind(put_, 1, write.key));
    sqlite3_bind_int64(put_.get(), 2, EntryChecksum(write.key, value));
    ENCKE_TRY(Bind(put_, 3, value));
    return Run(put_);
  }

  const std::filesystem::path file_;
  DiskReserve reserve_;
  // Whether the file has passed the checks in Open. Until then it must not be checkpointed.
  bool verified_ = false;
  UniqueHandle<sqlite3, sqlite3_close> database_;
  Statement read_position_;
  Statement write_position_;
  Statement put_;
  Statement erase_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> OpenSqliteStore(const std::filesystem::path& file) {
  // SQLite gives a meaning of its own to names such as ":memory:" and "file:x".
  auto store = std::make_unique<SqliteStore>(file.is_absolute() ? file : "." / file);
  ENCKE_TRY(store->Open());
  return store;
}

}  // namespace encke::tuplespace
