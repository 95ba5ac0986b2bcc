#include "cli/input/command_line.h"

#include <algorithm>
#include <span>
#include <sstream>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "cli/input/syntax.h"

namespace encke::cli {
namespace {

constexpr char kFooter[] =
    "Exit status: 0 done, 1 the job or check failed, 2 the request is wrong, 3 no broker answered.";

constexpr char kRunFooter[] = R"(The VALUE of an --arg is one of:
  2.5  1,2,3  int32:5   A scalar, a vector, a scalar with its type
  @FILE                 A buffer, an image or a struct: .npy, or raw bytes
  zeros:N[,M...]        A new zeroed buffer of that shape
  like:NAME             A new zeroed buffer like another argument
  same:NAME             The same memory as another argument
  buffer:ID             A buffer in the pool
  job:ID:NAME           One that a job keeps, even before it has run
  local:BYTES  null     Local memory; a null pointer
  linear,clamp          A sampler

A variant names its source or binary, and what else differs from the job:
  {"source": "tiled.cu", "defines": ["TILE=16"], "block": [16, 16], "args": {"out": "c"}}

A SELECTOR tests kind, api, worker, device, memory, a capability or a label:
  kind=gpu,memory>=8GiB,fp64

Example:
  encke run saxpy.cl --global 1000000 --arg a=2.5 --arg x=@x.npy --arg y=@y.npy --out y=result.npy)";

constexpr char kTraceFooter[] = R"(A trace is CSV, with the oldest run first:
  kernel,device,device_kind,work_items,group_size,bytes,scalars,seconds
  matmul,a100,gpu,262144,256,3145728,512 512 512,0.00011)";

constexpr char kTuplesFooter[] =
    R"(A value is true, false, an integer, a size such as 8GiB, a real, or else text.
Double quotes make it text. A condition is one of:
  FIELD=VALUE  'FIELD=*'  FIELD=LOW..HIGH  'FIELD>=VALUE' (also >, <= and <))";

constexpr char kFabricFooter[] =
    R"(The shipped scripts are verbs, cm, dapl and stream, and `suite` is all four:
  encke fabric run suite --listen 192.0.2.1:7500     on one host
  encke fabric run suite --connect 192.0.2.1:7500    on the other
`help` in `encke fabric shell` lists the commands.)";

constexpr char kJobHelp[] = "The job; four characters of a made-up id may do";

void DefineBrokerFlags(Syntax& command, DaemonFlags& flags) {
  command.Section("Broker");
  command.Values("--listen", "ADDRESS", flags.listen, "By default, where clients look for it");
  command.Value("--authority", "FILE", flags.authority, "From `encke init` (in its folder)");
  command.Switch("--trusted-fabric", flags.trusted_fabric,
                 "Do not encrypt the pool's RDMA, and spare its copies");
  command.Value("--retain-age", "DURATION", flags.retain_age,
                "Forget finished jobs after this, even unfetched (7d, but only once fetched)");
  command.Value("--retain-records", "BYTES", flags.retain_records,
                "Keep this much of fetched jobs' records (256MiB)");
  command.Value("--retain-buffers", "BYTES", flags.retain_buffers,
                "Keep this much of their large outputs (64GiB)");
  command.Value("--retain-silent", "DURATION", flags.retain_silent,
                "Keep a suspended client's arrays this long (1h)");
  command.Section("Cluster");
  command.Value("--etcd", "URL[,URL...]", flags.etcd,
                "Share the pool with other brokers; name every member");
  command.Value("--pool", "NAME", flags.pool, "Which of etcd's pools (default)");
  command.Value("--advertise", "ADDRESS", flags.advertise,
                "Where the other brokers reach it (where it listens)");
  command.Value("--etcd-quota", "BYTES", flags.etcd_quota,
                "This pool's share of etcd's quota (2GiB)");
  command.Value("--etcd-ca", "FILE", flags.etcd_ca, "Trust this authority, in PEM");
  command.Value("--etcd-cert", "FILE", flags.etcd_cert, "Show etcd this certificate");
  command.Value("--etcd-key", "FILE", flags.etcd_key, "The certificate's key");
  command.Section("Web");
  command.Value("--web", "HOST:PORT", flags.web, "Serve a read-only page, /metrics and /healthz");
  command.Value("--web-cert", "FILE", flags.web_cert, "For HTTPS, in PEM (one from the authority)");
  command.Value("--web-key", "FILE", flags.web_key, "The certificate's key");
}

void DefineWorkerFlags(Syntax& command, DaemonFlags& flags) {
  command.Section("Worker");
  command.Value("--name", "NAME", flags.name, "Its name in the pool (the host's name)");
  command.Values("--label", "KEY=VALUE", flags.labels, "A label for selectors to test");
  command.Values("--data-listen", "IP", flags.data_ips,
                 "Where to serve buffers; one address for each rail");
  command.Value("--buffer-memory", "BYTES", flags.buffer_memory,
                "Beyond this, buffers go to disk (three quarters of the host's memory)");
  command.Value("--lease", "DURATION", flags.lease,
                "How long it may be silent before its jobs move (10s)");
  command.Value("--ready-file", "FILE", flags.ready_file, "It exists while the worker takes jobs");
  command.Switch("--no-calibration", flags.no_calibration,
                 "Offer new devices at once, without measuring them");
  command.Switch("--binaries-only", flags.binaries_only,
                 "Its FPGAs take prebuilt binaries, and never compile");
  command.Section("Sandbox");
  command.Values("--sandbox-read", "PATH", flags.sandbox_readable,
                 "Its runtimes may read this too");
  command.Values("--sandbox-write", "PATH", flags.sandbox_writable,
                 "And write this, such as a device; all users' kernels share it");
  command.Values("--sandbox-env", "PATTERN", flags.sandbox_variables,
                 "They get these variables too");
  command.Switch("--no-sandbox", flags.no_sandbox, "Kernels have all of the worker's rights");
}

void DefineDaemons(Syntax& program, DaemonFlags& flags) {
  Syntax up = program.Command("up", "Run a broker and a worker on this host", ServeUp);
  Syntax broker = program.Command("broker", "Run a broker", ServeBroker);
  Syntax worker = program.Command("worker", "Offer this host's devices to a broker", ServeWorker);
  for (Syntax* command : {&up, &broker, &worker}) {
    command->Value("--config", "FILE", flags.config,
                   "Settings in TOML; flags, and then ENCKE_* variables, come first");
    command->Value("--log-format", "text|json", flags.log_format, "Of standard error (text)");
    command->Switch("--log-jobs", flags.log_jobs, "Log every job, and not only those that fail");
    command->Value("--state", "DIR", flags.state, "Its folder (under ~/.local/state/encke)");
    command->Values("--limit", "NAME=VALUE", flags.limits, "docs/security.md lists them");
  }
  DefineBrokerFlags(up, flags);
  DefineWorkerFlags(up, flags);
  DefineBrokerFlags(broker, flags);
  DefineWorkerFlags(worker, flags);
  worker.Footer("SIGTERM drains the worker, and a second stops it. SIGHUP looks for new devices.");
}

void DefineKernel(Syntax& command, RunFlags& flags) {
  command.Section("Kernel");
  command.Value("--kernel", "NAME", flags.kernel, "Needed if the source has several");
  command.Value("--api", "opencl|cuda", flags.api, "Needed if the file's name does not tell");
  command.Values("-D", "NAME[=VALUE]", flags.defines, "Define a macro");
  command.Values("-I", "DIR", flags.include_dirs, "Look for headers here");
  command.Values("--include", "FILE", flags.includes, "Include this before the source");
  command.Values("--build-option", "OPTION", flags.build_options, "Pass this to the compiler");
}

void DefineRun(Syntax run, RunFlags& flags) {
  run.Footer(kRunFooter);
  run.Value("source", "FILE", flags.source,
            "OpenCL C (.cl), CUDA (.cu), or a binary: .ptx, .cubin, .aocx, .xclbin")
      ->required();
  DefineKernel(run, flags);
  run.Value("--binary", "FILE", flags.binary, "Run this; the source only tells its parameters");
  run.Value("--board", "NAME", flags.board, "Part of the name of the devices that take the binary");
  run.Values("--variant", "FILE.json", flags.variants, "Another implementation to choose from");
  run.Switch("--no-port", flags.no_port, "Never run it in the other language");

  run.Section("Launch");
  run.Value("--global", "X[,Y[,Z]]", flags.global, "Work-items in all");
  run.Value("--local", "X[,Y[,Z]]|auto", flags.local, "Work-items in a group");
  run.Value("--grid", "X[,Y[,Z]]", flags.grid, "Blocks in all");
  run.Value("--block", "X[,Y[,Z]]", flags.block, "Threads in a block");
  run.Value("--offset", "X[,Y[,Z]]", flags.offset, "OpenCL's global offset");
  run.Value("--shared", "BYTES", flags.shared, "CUDA's dynamic shared memory");
  run.Value("--repeat", "N", flags.repeat, "Launch it this many times, as one job");
  run.Values("--swap", "NAME,NAME", flags.swaps, "These buffers change places after each launch");

  run.Section("Data");
  run.Values("--arg", "NAME=VALUE", flags.arguments, "An argument, by name or position");
  run.Values("--symbol", "NAME=@FILE", flags.symbols, "A CUDA __constant__ variable");
  run.Value("--order", "C|F", flags.order, "How the kernel sees a Fortran-order array");
  run.Values("--out", "NAME=FILE", flags.outputs, "Save a buffer, as .npy or raw bytes");
  run.Values("--keep", "NAME", flags.keep, "Leave a buffer in the pool, as job:ID:NAME");
  run.Switch("--rdma-only", flags.rdma_only, "Fetch buffers from other workers only by RDMA");

  run.Section("Job");
  run.Values("--require", "SELECTOR", flags.require, "Use only devices that match");
  run.Values("--prefer", "SELECTOR", flags.prefer, "Use a device that matches, if any can be");
  run.Value("--priority", "N", flags.priority, "Higher runs first (0)");
  run.Value("--timeout", "DURATION", flags.timeout, "Limit the run (10m)");
  run.Value("--device-timeout", "DURATION", flags.device_timeout,
            "Limit the wait while no device can run it (30s; none if detached)");
  run.Value("--id", "ID", flags.id, "Name the job; the same id again is the same job");
  run.Switch("--detach", flags.detach, "Print the id once the job is stored, and leave");
  run.Switch("--dry-run", flags.dry_run, "Tell where it would run, and queue nothing");
}

void DefineJobs(Syntax& program, Flags& flags) {
  DefineRun(program.Command("run", "Run a kernel on the best device", RunJob), flags.run);
  Syntax wait = program.Command("wait", "Wait for a job, and fetch its outputs", WaitForJob);
  wait.Value("id", "ID", flags.wait.id, kJobHelp)->required();
  wait.Values("--out", "NAME=FILE", flags.wait.outputs, "Save a buffer, as .npy or raw bytes");
  wait.Value("--timeout", "DURATION", flags.wait.timeout, "Stop waiting; the job goes on");
  Syntax port = program.Command("port", "Print a kernel in the other language", PortKernel);
  port.Value("source", "FILE", flags.run.source, "OpenCL C (.cl) or CUDA (.cu)")->required();
  DefineKernel(port, flags.run);
  program.Command("cancel", "Stop a job", CancelJob)
      .Value("id", "ID", flags.subject, kJobHelp)
      ->required();
  Syntax forget = program.Command("forget", "Free finished jobs without fetching them", ForgetJobs);
  forget.Values("ids", "ID", flags.forget.ids, "The jobs. The buffers that they keep go too");
  forget.Switch("--all", flags.forget.all, "Every job of yours that has ended");
  program.Command("explain", "Tell why a job ran where it did, or why it waits", ExplainJob)
      .Value("id", "ID", flags.subject, kJobHelp)
      ->required();
}

void DefineViews(Syntax& program, Flags& flags) {
  Syntax jobs = program.Command("jobs", "List the jobs", ListJobs);
  Syntax trace = program.Command("trace", "Write the jobs' timeline, for Perfetto", WriteTrace);
  trace.Values("ids", "ID", flags.trace.ids, "These jobs, in place of those that the filters pass");
  trace.Value("--out", "FILE", flags.trace.file, "JSON (standard output)");
  for (Syntax* command : {&jobs, &trace}) {
    JobFilters& filters = flags.jobs;
    command->Section("Filters");
    command->Values("--state", "pending|running|succeeded|failed|cancelled", filters.states,
                    "One of these");
    command->Value("--kernel", "NAME", filters.kernel, "Of this kernel");
    command->Value("--worker", "NAME", filters.worker, "Last placed on this worker or device");
    command->Value("--since", "DURATION", filters.since, "Submitted within this time");
    command->Switch("--unfetched", filters.unfetched, "Whose results wait to be fetched");
    command->Switch("--all-users", filters.all_users, "For admins: everyone's");
    command->Value("--limit", "N", filters.limit, "Only this many, newest first");
  }
  jobs.Value("--page", "TOKEN", flags.jobs.page, "Go on where an earlier --limit stopped");
  Syntax top = program.Command("top", "Watch the devices, queues, rails and failovers", ShowTop);
  top.Value("--interval", "DURATION", flags.top.interval, "Between two screens (1s)");
  top.Value("--count", "N", flags.top.count, "Stop after this many (1, unless on a terminal)");
}

void DefinePool(Syntax& program, Flags& flags) {
  program.Command("devices", "List the devices", ListDevices);
  program.Command("drain", "Place no more jobs on a worker or a device", DrainDevices)
      .Value("name", "NAME", flags.subject, "A worker's name or a device's id")
      ->required();
  program.Command("resume", "Undo a drain", ResumeDevices)
      .Value("name", "NAME", flags.subject, "A worker's name or a device's id")
      ->required();
}

void DefineCluster(Syntax& program, Flags& flags) {
  program.Command("cluster", "Show the brokers, their leader and etcd's members", ShowCluster);
  program.Command("backup", "Save a running pool's jobs, models and tuples", BackUpPool)
      .Value("file", "FILE", flags.subject, "It is replaced only by a whole backup")
      ->required();
  program.Command("restore", "Load a backup into a running pool that has no jobs", RestorePool)
      .Value("file", "FILE", flags.subject, "From `encke backup`")
      ->required();
}

void DefineAccess(Syntax& program, Flags& flags) {
  Syntax init =
      program.Command("init", "Make a pool's authority, and print an admin's token", MakeAuthority);
  init.Value("--state", "DIR", flags.daemon.state, "The broker's folder (as for `encke broker`)");
  init.Value("--authority", "FILE", flags.daemon.authority, "Write it here instead");
  Syntax token = program.Command("token", "Let clients, workers and admins in");
  Syntax create = token.Command("create", "Print a new token, this once", CreateToken);
  create.Value("--role", "client|worker|admin", flags.token.role, "What it may do")->required();
  create.Value("--name", "NAME", flags.token.name,
               "Its user (a new one), or the one name that a worker may take (any)");
  create.Value("--expires", "DURATION", flags.token.expires, "It ends after this long (never)");
  token.Command("list", "List the tokens, without their secrets", ListTokens);
  token.Command("revoke", "End a token, and the calls that are open with it", RevokeToken)
      .Value("id", "ID", flags.subject, "From `encke token list`, or the token itself")
      ->required();
  program.Command("audit", "List what admins have done", ListAudit);
  program.Command("doctor", "Check this host's runtimes, RDMA and sandbox, and give remedies",
                  Diagnose);
}

void DefineBuffers(Syntax buffer, BufferFlags& flags) {
  Syntax put =
      buffer.Command("put", "Keep a file's array on a worker, and print its id", PutBuffer);
  put.Value("file", "FILE", flags.file, ".npy, or raw bytes")->required();
  put.Value("--on", "WORKER", flags.worker, "By default, the one that holds least");
  put.Value("--order", "C|F", flags.order, "How kernels see a Fortran-order array");
  Syntax copy = buffer.Command("copy", "Give another worker a copy", CopyBuffer);
  copy.Value("id", "ID", flags.id, "The buffer")->required();
  copy.Value("--to", "WORKER", flags.worker, "The worker")->required();
  Syntax get = buffer.Command("get", "Save a buffer, or part of it", GetBuffer);
  get.Value("id", "ID", flags.id, "The buffer")->required();
  get.Value("file", "FILE", flags.file, ".npy, or raw bytes")->required();
  get.Value("--range", "A:B", flags.range, "Only the bytes from A up to, but not including, B");
  for (Syntax* command : {&put, &copy, &get}) {
    command->Switch("--rdma-only", flags.rdma_only, "Fail rather than use anything but RDMA");
    command->Value("--timeout", "DURATION", flags.timeout, "Give up after this long");
  }
  buffer.Command("list", "List the buffers", ListBuffers);
  buffer.Command("drop", "Free buffers, once no job needs them", DropBuffers)
      .Values("ids", "ID", flags.ids, "The buffers")
      ->required();
}

void DefineModels(Syntax model, ModelFlags& flags) {
  Syntax show = model.Command("show", "List the models, and how well they predict", ShowModels);
  Syntax save = model.Command("export", "Write the models' runs as a trace", ExportModels);
  save.Value("file", "FILE", flags.file, "CSV (standard output)");
  for (Syntax* command : {&show, &save}) {
    command->Value("--kernel", "NAME", flags.kernel,
                   "Only this one: a name, or the start of a hash");
  }
  Syntax load = model.Command("import", "Teach the pool the runs of a trace", ImportModels);
  load.Value("file", "FILE", flags.file, "CSV; it replaces imported runs of the same workloads")
      ->required();
  Syntax predict = model.Command("predict", "Predict from a trace, with no broker", PredictTimes);
  predict.Value("--history", "FILE", flags.history, "The runs to learn from")->required();
  predict.Value("--query", "FILE", flags.query, "The same, without seconds")->required();
  for (Syntax* command : {&save, &load, &predict}) command->Footer(kTraceFooter);
}

void DefineTemplate(Syntax& command, TupleFlags& flags) {
  command.Footer(kTuplesFooter);
  command.Value("type", "TYPE", flags.type, "The type, or '*' for any");
  command.Values("conditions", "CONDITION", flags.terms, "All must hold");
  command.Value("--key", "KEY", flags.key, "Only the tuple with this key");
  command.Value("--id", "ID", flags.id, "Only the tuple with this id");
}

void DefineTuples(Syntax tuples, TupleFlags& flags) {
  Syntax out = tuples.Command("out", "Write a tuple", WriteTuple);
  out.Footer(kTuplesFooter);
  out.Value("type", "TYPE", flags.type, "The tuple's type")->required();
  out.Values("fields", "FIELD=VALUE", flags.terms, "What templates match on");
  out.Value("--key", "KEY", flags.key, "At most one tuple of a type has a key");
  out.Switch("--replace", flags.replace, "Replace a tuple with the same key");
  out.Value("--body", "TEXT", flags.body, "Carried, never matched");
  out.Value("--lease", "ID", flags.lease, "The tuple vanishes when this lease ends");
  out.Value("--ttl", "DURATION", flags.ttl, "The same, with a new lease")->excludes("--lease");

  Syntax rd = tuples.Command("rd", "Read the oldest match", ReadTuples);
  Syntax in = tuples.Command("in", "Take the oldest match", TakeTuples);
  for (Syntax* command : {&rd, &in}) {
    DefineTemplate(*command, flags);
    command->Value("--wait", "DURATION", flags.wait, "Block this long for a match");
    command->Value("--limit", "N", flags.limit, "Up to this many matches (1)");
    command->Switch("--all", flags.all, "Every match")->excludes("--limit");
  }
  in.Value("--lease", "ID", flags.lease, "The tuple returns if this lease ends before `settle`");
  in.Value("--ttl", "DURATION", flags.ttl, "The same, with a new lease")->excludes("--lease");

  Syntax watch = tuples.Command("watch", "Print each change to matching tuples", WatchTuples);
  DefineTemplate(watch, flags);
  watch.Switch("--existing", flags.existing, "Begin with the tuples that match already");
  watch.Value("--limit", "N", flags.limit, "Stop after this many changes");
  watch.Value("--wait", "DURATION", flags.wait, "Stop after this long");

  Syntax settle = tuples.Command("settle", "Remove a tuple taken under a lease", SettleTuple);
  settle.Value("id", "ID", flags.id, "The tuple")->required();
  settle.Value("--lease", "ID", flags.lease, "The lease that took it")->required();

  Syntax lease = tuples.Command("lease", "Grant, renew or revoke a lease", ManageLease);
  lease.Value("id", "ID", flags.lease, "The lease to renew or revoke");
  lease.Value("--ttl", "DURATION", flags.ttl, "Grant a lease of this length")->excludes("id");
  lease.Switch("--revoke", flags.revoke, "End it now")->needs("id");

  tuples.Command("transact", "Apply several operations, all or none", ApplyTransaction)
      .Value("file", "FILE", flags.file, "An encke.v1.Transaction in JSON (standard input)");
}

void DefineFabric(Syntax fabric, FabricFlags& flags) {
  Syntax run =
      fabric.Command("run", "Run scripts of verbs, rdma_cm or uDAPL calls", RunFabricScripts);
  run.Footer(kFabricFooter);
  run.Values("scripts", "SCRIPT", flags.scripts, "A Lua file, a folder of them, or a shipped one")
      ->required();
  run.Values("--only", "TEXT", flags.only, "Only the cases with this in their names");
  run.Switch("--list", flags.list, "Name the cases, and run none");
  run.Switch("--strict", flags.strict, "A known departure from the specification fails too");
  run.Value("--junit", "FILE", flags.junit, "Also write the report as JUnit's XML");
  Syntax shell = fabric.Command("shell", "Make the same calls at a prompt", OpenFabricShell);
  for (Syntax* command : {&run, &shell}) {
    command->HideCommonFlags(/*reports=*/command == &run);
    command->Values("--set", "NAME=VALUE", flags.settings, "Scripts see it as settings.NAME");
    command->Value("--address", "IP", flags.address, "Use the RDMA port that has this address");
    command->Value("--timeout", "DURATION", flags.timeout, "Limit each call that waits (5s)");
    command->Value("--case-timeout", "DURATION", flags.case_timeout,
                   "Limit a whole case, or a line at the prompt (2m)");
    command->Section("Two peers");
    command->Value("--listen", "IP:PORT", flags.listen, "Be the server, and wait for the client");
    command->Value("--connect", "HOST:PORT", flags.connect, "Be the client")->excludes("--listen");
  }
  run.Switch("--both", flags.both, "Be both, on this host")->excludes("--listen", "--connect");
  Syntax check = fabric.Command("check", "Test every rail between the workers", CheckFabric);
  check.Values("workers", "WORKER", flags.workers, "Only between these");
  check.Value("--timeout", "DURATION", flags.timeout,
              "Give up after this long without progress (5s)");
}

void DefineBench(Syntax bench, BenchFlags& flags) {
  bench.Footer("It starts a pool for itself, unless it is given --broker.");
  bench.Switch("--quick", flags.quick, "A shorter run, for rougher figures");
  bench.Switch("--tcp", flags.tcp, "Its own pool listens on loopback TCP");
  bench.Switch("--chain", flags.chain, "Time a stencil's 1,000 steps on two workers instead");
  bench.Value("--serve-echo", "ADDRESS", flags.serve_echo, "")->group("");
}

absl::Status PrintManual(const CLI::App& app, const std::string& kind) {
  if (kind != "man" && kind != "bash") return Invalid("the manual is `man` or `bash`");
  Print((kind == "man" ? ManPage : BashCompletion)(DescribeCommands(app)));
  return absl::OkStatus();
}

Outcome NothingMore(const Flags& /*flags*/) { return ExitStatus::kDone; }

}  // namespace

absl::StatusOr<Action> ParseCommandLine(int argc, const char* const* argv, Flags& flags) {
  CLI::App app("Runs OpenCL and CUDA kernels on the device that will finish them first.", "encke");
  app.set_version_flag("--version", "encke " ENCKE_VERSION);
  app.get_formatter()->column_width(32);
  app.require_subcommand(0, 1);
  app.footer(kFooter);

  Action chosen = nullptr;
  Syntax program(app, flags.common, chosen);
  DefineDaemons(program, flags.daemon);
  DefineJobs(program, flags);
  DefineViews(program, flags);
  DefinePool(program, flags);
  DefineCluster(program, flags);
  DefineAccess(program, flags);
  DefineBuffers(program.Command("buffer", "Keep arrays in the pool"), flags.buffer);
  DefineModels(program.Command("model", "See and use what predicts run times"), flags.model);
  DefineTuples(program.Command("tuples", "Use the tuple space"), flags.tuples);
  DefineFabric(program.Command("fabric", "Test an RDMA stack, or the pool's rails"), flags.fabric);
  DefineBench(program.Command("bench", "Measure latency and throughput", RunBench), flags.bench);
  Syntax manual =
      program.Command("manual", "Print the man page, or bash's completion", NothingMore);
  manual.HideCommonFlags(/*reports=*/false);
  manual.Value("kind", "man|bash", flags.subject, "Which")->required();

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text, text);
    Print(text.str());
    return NothingMore;
  } catch (const CLI::ParseError& error) {
    flags.common.json = std::ranges::count(std::span(argv, argc), std::string("--json")) > 0;
    // CLI11 lists unexpected words in reverse.
    const std::string cause =
        dynamic_cast<const CLI::ExtrasError*>(&error) != nullptr
            ? absl::StrCat("'", absl::StrJoin(app.remaining(true), " "), "' was not expected")
            : error.what();
    return Invalid(cause, "; see `", CommandPath(app), " --help`");
  }
  if (chosen == nullptr) return Invalid("name a command; see `", CommandPath(app), " --help`");
  if (chosen == NothingMore) ENCKE_TRY(PrintManual(app, flags.subject));
  ENCKE_TRY(ApplySettings(app, flags.daemon));
  return chosen;
}

}  // namespace encke::cli
