// `encke top` shows the pool's devices, users, contexts, rails and failovers. On a terminal it
// keeps redrawing.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/clock.h"
#include "cli/commands/common.h"
#include "cli/commands/devices.h"
#include "cli/input/keyboard.h"
#include "cli/output/context_summary.h"
#include "cli/output/terminal.h"
#include "cli/output/traffic.h"
#include "cli/output/usage_summary.h"
#include "proto/schema.h"

namespace encke::cli {
namespace {

using Overview = v1::PoolOverview;

constexpr absl::Duration kShortestInterval = absl::Milliseconds(100);

struct TopFlags {
  std::string interval = "1s";
  OptionalText count;
};

std::string ClockTime(int64_t unix_us) {
  return absl::FormatTime("%T", absl::FromUnixMicros(unix_us), absl::LocalTimeZone());
}

double SecondsBetween(const Overview& before, const Overview& now) {
  if (before.term() != now.term()) return 0;
  return static_cast<double>(now.now_unix_us() - before.now_unix_us()) / 1e6;
}

std::string PoolSummary(const Overview& now, const Overview& before) {
  const auto finished = [](const Overview& pool) {
    return static_cast<double>(pool.succeeded_jobs() + pool.failed_jobs() + pool.cancelled_jobs());
  };
  const double seconds = SecondsBetween(before, now);
  return absl::StrCat(
      ClockTime(now.now_unix_us()), "  ", Counted(now.workers_size(), "worker"), ", ",
      Counted(now.devices_size(), "device"), ", term ", now.term(), "\nJobs: ", now.waiting_jobs(),
      " waiting, ", now.assigned_jobs(), " on devices; ", now.succeeded_jobs(), " succeeded, ",
      now.failed_jobs(), " failed, ", now.cancelled_jobs(), " cancelled",
      seconds > 0 ? absl::StrFormat("; %.0f a second", (finished(now) - finished(before)) / seconds)
                  : "",
      "\n");
}

std::vector<Row> DeviceRows(const Overview& now, const Overview& before) {
  const auto worked = [](const Overview::DeviceLoad& load) {
    return load.busy_seconds() + load.running_seconds();
  };
  std::map<std::string, double> worked_before;
  for (const auto& load : before.devices()) worked_before[load.device().id()] = worked(load);
  const double seconds = SecondsBetween(before, now);
  std::vector<Row> rows = {{"DEVICE", "STATE", "BUSY", "QUEUE", "ATTEMPTS", "FAILED", "RUNNING"}};
  for (const auto& load : now.devices()) {
    const v1::Device& device = load.device();
    const double share = (worked(load) - worked_before[device.id()]) / seconds;
    std::string running = device.state_reason();
    if (running.empty() && load.contexts() > 0) running = Counted(load.contexts(), "context");
    if (load.jobs() > 0) {
      running = absl::StrCat(
          load.job().empty() ? "another user's job" : load.job() + " (" + load.kernel_name() + ")",
          " for ", FormatSeconds(load.running_seconds()));
    }
    rows.push_back(
        {device.id(), NameOf(device.state()),
         seconds > 0 ? absl::StrFormat("%.0f%%", 100 * std::clamp(share, 0.0, 1.0)) : "-",
         absl::StrCat(load.jobs()), absl::StrCat(load.attempts()),
         absl::StrCat(load.failed_attempts()), running});
  }
  for (const v1::LostWorker& lost : now.lost_workers()) {
    rows.push_back(
        {lost.name(), "lost", "-", "-", "-", "-", "since " + ClockTime(lost.lost_unix_us())});
  }
  return rows;
}

std::vector<Row> RailRows(const Overview& now, const Overview& before) {
  const auto name_of = [](const Overview::RailUse& use) {
    return Row{use.to(), use.from().empty() ? "puts and copies" : use.from(),
               NameOf(use.rail().transport()) + " " + use.rail().address()};
  };
  std::map<Row, uint64_t> bytes_before;
  for (const auto& use : before.rails()) bytes_before[name_of(use)] = use.rail().bytes();
  const double seconds = SecondsBetween(before, now);
  std::vector<Row> rows = {{"TO", "FROM", "RAIL", "BYTES", "A SECOND", "FAILOVERS", "LAST USED"}};
  for (const auto& use : now.rails()) {
    Row& row = rows.emplace_back(name_of(use));
    const uint64_t bytes = use.rail().bytes();
    const auto moved = static_cast<double>(bytes - std::min(bytes, bytes_before[row]));
    row.insert(row.end(), {FormatBytes(bytes),
                           seconds > 0 ? FormatBytes(static_cast<uint64_t>(moved / seconds)) : "-",
                           absl::StrCat(use.failovers()), ClockTime(use.last_used_unix_us())});
  }
  return rows;
}

std::vector<Row> FailoverRows(const Overview& now) {
  std::vector<Row> rows = {{"FAILOVER", "AT", "JOB", "WHY"}};
  for (const auto& failover : now.failovers()) {
    rows.push_back({ClockTime(failover.unix_us()), failover.place(), OrDash(failover.job()),
                    failover.message().empty() ? NameOf(failover.kind()) : failover.message()});
  }
  return rows;
}

std::string ScreenSection(std::vector<Row> rows, size_t max_rows, const char* if_empty) {
  if (rows.size() == 1) return absl::StrCat("\n", if_empty, "\n");
  if (rows.size() > max_rows) {
    const size_t left_out = rows.size() - max_rows + 1;
    rows.resize(max_rows - 1);
    rows.push_back({absl::StrCat("and ", left_out, " more")});
  }
  return "\n" + FormatTable(rows);
}

std::string CutToFit(const std::string& screen, ScreenSize size) {
  std::vector<std::string> lines = absl::StrSplit(absl::StripSuffix(screen, "\n"), '\n');
  // The last line is left free for the cursor.
  lines.resize(std::min(lines.size(), std::max<size_t>(size.lines, 2) - 1));
  for (std::string& line : lines) line = CutLine(line, size.columns);
  return absl::StrJoin(lines, "\n") + "\n";
}

// Rates cover the time since `before`. They are left out if the leader's term has changed since.
std::string TopScreen(const Overview& now, const Overview& before, ScreenSize size) {
  std::vector<Row> contexts;
  if (!now.contexts().empty()) {
    contexts = ContextRows({now.contexts().begin(), now.contexts().end()}, /*with_users=*/false);
  }
  // In a pool of one, the summary says it all.
  const bool shared = std::ranges::any_of(
      now.users(), [](const v1::UserUsage& usage) { return usage.user() != schema::kDefaultUser; });
  const std::vector<Row> users = shared ? UsageRows(now.users()) : std::vector<Row>();
  const std::array tables = {DeviceRows(now, before), RailRows(now, before), FailoverRows(now),
                             contexts, users};
  // The summary and the cursor take three lines, each table's gap one, and a table that is cut 3.
  const size_t shown = tables.size() - std::ranges::count_if(tables, &std::vector<Row>::empty);
  size_t room = std::max(size.lines, 3 + 4 * shown) - 3 - shown;
  std::array<size_t, tables.size()> rows{};
  const auto grow = [&](size_t table, size_t most) {
    const size_t more = std::min({room, most, tables[table].size() - rows[table]});
    rows[table] += more;
    room -= more;
  };
  const size_t minor = std::max<size_t>(room / (shown + 1), 3);
  for (const size_t table : {1, 2, 3, 4}) grow(table, minor);
  for (const size_t table : {0, 4, 3, 1, 2}) grow(table, room);
  return CutToFit(
      absl::StrCat(PoolSummary(now, before),
                   ScreenSection(tables[0], rows[0], "No devices. Start one with `encke worker`."),
                   users.empty() ? "" : ScreenSection(users, rows[4], ""),
                   contexts.empty() ? "" : ScreenSection(contexts, rows[3], ""),
                   ScreenSection(tables[1], rows[1], "No large buffer has come to a worker."),
                   ScreenSection(tables[2], rows[2], "No failovers.")),
      size);
}

std::string OverviewJson(const Overview& pool) {
  const auto load_object = [](const Overview::DeviceLoad& load) {
    return Json{{"id", load.device().id()},
                {"state", NameOf(load.device().state())},
                {"jobs", load.jobs()},
                {"contexts", load.contexts()},
                {"job", OrNull(load.job())},
                {"kernel", OrNull(load.kernel_name())},
                {"running_seconds", load.running_seconds()},
                {"attempts", load.attempts()},
                {"failed_attempts", load.failed_attempts()},
                {"busy_seconds", load.busy_seconds()}};
  };
  const auto use_object = [](const Overview::RailUse& use) {
    Json json = RailObject(use.rail());
    json.update({{"from", OrNull(use.from())},
                 {"to", use.to()},
                 {"failovers", use.failovers()},
                 {"last_used", Timestamp(use.last_used_unix_us())}});
    return json;
  };
  const auto failover_object = [](const Overview::Failover& failover) {
    return Json{{"time", Timestamp(failover.unix_us())},
                {"place", failover.place()},
                {"failure", NameOf(failover.kind())},
                {"job", OrNull(failover.job())},
                {"error", OrNull(failover.message())}};
  };
  return Dump({{"time", Timestamp(pool.now_unix_us())},
               {"term", pool.term()},
               {"jobs",
                {{"waiting", pool.waiting_jobs()},
                 {"assigned", pool.assigned_jobs()},
                 {"succeeded", pool.succeeded_jobs()},
                 {"failed", pool.failed_jobs()},
                 {"cancelled", pool.cancelled_jobs()}}},
               {"devices", ListOf(pool.devices(), load_object)},
               {"lost_workers", ListOf(pool.lost_workers(), LostWorkerObject)},
               {"users", ListOf(pool.users(), UsageObject)},
               {"contexts", ListOf(pool.contexts(), ContextObject)},
               {"rails", ListOf(pool.rails(), use_object)},
               {"failovers", ListOf(pool.failovers(), failover_object)}});
}

Outcome ShowTop(const CommonFlags& common, const TopFlags& flags) {
  ENCKE_ASSIGN(const absl::Duration interval, DurationFlag("--interval", flags.interval));
  if (interval < kShortestInterval) return Invalid("--interval must be at least 100ms");
  const bool live = isatty(STDOUT_FILENO) != 0 && !common.json;
  uint64_t left = live ? UINT64_MAX : 1;
  ENCKE_TRY(SetIfGiven(left, PositiveFlag, "--count", flags.count));
  const Keyboard keyboard(/*listen=*/live);
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  for (Overview before; OutputStatus().ok();) {
    ENCKE_ASSIGN(Overview now, pool.Overview());
    if (live) {
      Redraw(TopScreen(now, before, TerminalSize()));
    } else {
      Print(common.json ? OverviewJson(now) : TopScreen(now, before, {}));
    }
    before = std::move(now);
    if (--left == 0 || keyboard.AwaitQuit(After(interval))) break;
  }
  return ExitStatus::kDone;
}

}  // namespace

void AddTopCommand(Syntax& program) {
  auto& flags = program.NewFlags<TopFlags>();
  Syntax top = program.Command("top", "Watch the devices, users, contexts and rails; q quits",
                               ShowTop, flags);
  top.Value("--interval", "DURATION", flags.interval, "Between two screens (1s)");
  top.Value("--count", "N", flags.count, "Stop after this many (1, unless on a terminal)");
}

}  // namespace encke::cli
