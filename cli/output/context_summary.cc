#include "cli/output/context_summary.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/units.h"
#include "cli/output/words.h"

namespace encke::cli {

std::string ContextKernels(const v1::Context& context) {
  if (context.for_jobs()) return "short jobs";
  return context.kernel_names().empty() ? "no kernel" : absl::StrJoin(context.kernel_names(), ", ");
}

std::vector<Row> ContextRows(const std::vector<v1::Context>& contexts, bool with_users) {
  std::vector<Row> rows = {{"CONTEXT", "STATE", "DEVICE", "MEMORY", "LAUNCHES", "CHECKPOINTS",
                            "MOVES", "RECOVERIES", "KERNELS"}};
  for (const v1::Context& context : contexts) {
    rows.push_back({context.id(), NameOf(context.state()), OrDash(context.device()),
                    FormatBytes(context.bytes()), absl::StrCat(context.launches()),
                    absl::StrCat(context.checkpoints()), absl::StrCat(context.moves()),
                    absl::StrCat(context.recoveries()), ContextKernels(context)});
    if (with_users) rows.back().insert(rows.back().begin(), context.user());
  }
  if (with_users) rows[0].insert(rows[0].begin(), "USER");
  return rows;
}

std::string ContextHeadline(const v1::Context& context) {
  const bool active = context.state() == v1::Context::ACTIVE;
  const std::string place =
      context.device().empty() ? "" : (active ? " on " : ", last on ") + context.device();
  return absl::StrCat(OneLine(absl::StrCat("Context ", context.id(), " (", ContextKernels(context),
                                           "): ", NameOf(context.state()), place)),
                      "\n  ", FormatBytes(context.bytes()), "; ", context.launches(),
                      context.launches() == 1 ? " launch in " : " launches in ",
                      FormatSeconds(context.busy_seconds()), "; ",
                      Counted(context.checkpoints(), "checkpoint"), ", ",
                      Counted(context.moves(), "move"), ", ", context.recoveries(),
                      context.recoveries() == 1 ? " recovery" : " recoveries");
}

Json ContextObject(const v1::Context& context) {
  return {{"id", context.id()},
          {"user", context.user()},
          {"state", NameOf(context.state())},
          {"worker", OrNull(context.worker())},
          {"device", OrNull(context.device())},
          {"bytes", context.bytes()},
          {"launches", context.launches()},
          {"checkpoints", context.checkpoints()},
          {"moves", context.moves()},
          {"recoveries", context.recoveries()},
          {"busy_seconds", context.busy_seconds()},
          {"kernels", ListOf(context.kernel_names())},
          {"for_jobs", context.for_jobs()},
          {"opened", Timestamp(context.opened_unix_us())},
          {"closed", Timestamp(context.closed_unix_us())},
          {"blocked", OrNull(context.blocked())},
          {"error", OrNull(context.failure().message())}};
}

}  // namespace encke::cli
