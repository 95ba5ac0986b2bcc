// `encke contexts` lists contexts.
#include "cli/commands/common.h"
#include "cli/output/context_summary.h"

namespace encke::cli {
namespace {

struct ContextsFlags {
  bool all = false;
  bool all_users = false;
};

Outcome ListContexts(const CommonFlags& common, const ContextsFlags& flags) {
  v1::ListContextsRequest request;
  request.set_ended(flags.all);
  request.set_all_users(flags.all_users);
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(std::vector<v1::Context> contexts, pool.ListContexts(request));
  std::ranges::sort(contexts, {}, &v1::Context::opened_unix_us);
  if (common.json) return PrintResult(Dump({{"contexts", ListOf(contexts, ContextObject)}}));
  if (!contexts.empty()) return PrintResult(FormatTable(ContextRows(contexts, flags.all_users)));
  return PrintResult(flags.all ? "No contexts.\n" : "No open contexts; --all lists ended ones.\n");
}

}  // namespace

void AddContextsCommand(Syntax& program) {
  auto& flags = program.NewFlags<ContextsFlags>();
  Syntax contexts = program.Command(
      "contexts", "List the contexts, with their moves and recoveries", ListContexts, flags);
  contexts.Switch("--all", flags.all, "Also those that have ended");
  contexts.Switch("--all-users", flags.all_users, "For admins: everyone's");
}

}  // namespace encke::cli
