// `encke bench` measures a pool's latency and throughput, with the benchmarks in bench/.
#include "bench/bench.h"
#include "absl/strings/str_format.h"
#include "bench/chain.h"
#include "cli/commands/common.h"

namespace encke::cli {
namespace {

struct BenchFlags {
  bool quick = false;
  bool tcp = false;
  bool chain = false;
  OptionalText serve_echo;
};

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
      {"The same, in shared arrays", absl::StrFormat("%.1f ms", report.shared_bulk_ms)},
  });
}

std::string BenchJson(const bench::Report& report) {
  return Dump({{"p50_us", report.p50_us},
               {"p99_us", report.p99_us},
               {"jobs_per_s", report.jobs_per_s},
               {"detached_jobs_per_s", report.detached_jobs_per_s},
               {"bulk_ms", report.bulk_ms},
               {"shared_bulk_ms", report.shared_bulk_ms},
               {"echo_us", report.echo_us},
               {"p50_round_trips", report.p50_round_trips},
               {"round_trips_per_job", report.round_trips_per_job},
               {"device", report.device}});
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

std::string ChainJson(const std::vector<bench::ChainRun>& runs) {
  return Dump({{"runs", ListOf(runs, [](const bench::ChainRun& run) {
                  return Json{{"way", run.way},
                              {"steps", run.steps},
                              {"seconds", run.seconds},
                              {"grids_moved", run.grids_moved}};
                })}});
}

Outcome RunBench(const CommonFlags& common, const BenchFlags& flags) {
  if (flags.serve_echo) {
    ENCKE_TRY(bench::ServeEcho(*flags.serve_echo));
    return ExitStatus::kDone;
  }
  const bench::Options options{.brokers = common.brokers,
                               .insecure = common.insecure,
                               .token = common.token,
                               .tcp = flags.tcp,
                               .tcp_only = common.tcp_only,
                               .quick = flags.quick};
  if (flags.chain) {
    ENCKE_ASSIGN(const std::vector<bench::ChainRun> runs, bench::RunChain(options));
    return PrintResult(common.json ? ChainJson(runs) : ChainTable(runs));
  }
  ENCKE_ASSIGN(const bench::Report report, bench::Run(options));
  return PrintResult(common.json ? BenchJson(report) : BenchTable(report));
}

}  // namespace

void AddBenchCommand(Syntax& program) {
  auto& flags = program.NewFlags<BenchFlags>();
  Syntax bench = program.Command("bench", "Measure latency and throughput", RunBench, flags);
  bench.Footer("It starts a pool for itself, unless it is given --broker.");
  bench.Switch("--quick", flags.quick, "A shorter run, for rougher figures");
  bench.Switch("--tcp", flags.tcp, "Its own pool listens on loopback TCP");
  bench.Switch("--chain", flags.chain, "Time a stencil's 1,000 steps on two workers instead");
  bench.Value("--serve-echo", "ADDRESS", flags.serve_echo, "")->group("");
}

}  // namespace encke::cli
