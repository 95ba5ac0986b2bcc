#include "bench/bench.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/units.h"
#include "bench/chain.h"
#include "cli/commands/commands.h"
#include "cli/output/json.h"
#include "cli/output/table.h"

namespace encke::cli {
namespace {

std::string BenchTable(const bench::Report& report) {
  return FormatTable({
      {"Device", report.device},
      {"Bare gRPC round trip", absl::StrFormat("%.0f us", report.echo_us)},
      {"4 KiB job, p50",
       absl::StrFormat("%.0f us (%.1f round trips)", report.p50_us, report.p50_round_trips)},
      {"4 KiB job, p99", absl::StrFormat("%.0f us", report.p99_us)},
      {"Pipelined", absl::StrFormat("%.0f jobs/s (%.2f round trips a job)", report.jobs_per_s,
                                    report.round_trips_per_job)},
      {"Pipelined and detached", absl::StrFormat("%.0f jobs/s", report.detached_jobs_per_s)},
      {"64 MiB in and out", absl::StrFormat("%.1f ms", report.bulk_ms)},
  });
}

std::string ChainTable(const std::vector<bench::ChainRun>& runs) {
  std::vector<Row> rows = {{"WAY", "STEPS", "TOOK", "OF THE FIRST", "GRIDS MOVED"}};
  for (const bench::ChainRun& run : runs) {
    rows.push_back({run.way, absl::StrCat(run.steps), FormatSeconds(run.seconds),
                    absl::StrFormat("%.2f", run.seconds / runs[0].seconds),
                    absl::StrCat(run.grids_moved)});
  }
  return FormatTable(rows);
}

}  // namespace

Outcome RunBench(const Flags& flags) {
  if (flags.bench.serve_echo) {
    ENCKE_TRY(bench::ServeEcho(*flags.bench.serve_echo));
    return ExitStatus::kDone;
  }
  const bench::Options options{.brokers = flags.common.brokers,
                               .insecure = flags.common.insecure,
                               .token = flags.common.token,
                               .tcp = flags.bench.tcp,
                               .tcp_only = flags.common.tcp_only,
                               .quick = flags.bench.quick};
  if (flags.bench.chain) {
    ENCKE_ASSIGN(const std::vector<bench::ChainRun> runs, bench::RunChain(options));
    Print(flags.common.json ? ChainJson(runs) : ChainTable(runs));
    return ExitStatus::kDone;
  }
  ENCKE_ASSIGN(const bench::Report report, bench::Run(options));
  Print(flags.common.json ? BenchJson(report) : BenchTable(report));
  return ExitStatus::kDone;
}

}  // namespace encke::cli
