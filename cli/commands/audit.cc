// `encke audit` lists what admins have done.
#include "cli/commands/common.h"

namespace encke::cli {
namespace {

Json AuditObject(const v1::AuditRecord& record) {
  return {{"time", Timestamp(record.unix_us())},
          {"user", record.user()},
          {"token", OrNull(record.token())},
          {"address", record.address()},
          {"action", record.action()}};
}

Outcome ListAudit(const CommonFlags& common) {
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const std::vector<v1::AuditRecord> records, pool.ListAudit());
  std::vector<Row> rows = {{"WHEN", "WHO", "TOKEN", "FROM", "ACTION"}};
  for (const v1::AuditRecord& record : records) {
    rows.push_back({LocalTime(record.unix_us()), record.user(), OrDash(record.token()),
                    record.address(), OneLine(record.action())});
  }
  return PrintResult(common.json ? Dump({{"records", ListOf(records, AuditObject)}})
                                 : FormatTable(rows));
}

}  // namespace

void AddAuditCommand(Syntax& program) {
  program.Command("audit", "List what admins have done", ListAudit);
}

}  // namespace encke::cli
