// `encke buffer` puts arrays in the pool, and copies, gets, lists and drops them.
#include <atomic>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/commands/common.h"
#include "cli/input/request_flags.h"
#include "cli/input/signals.h"
#include "cli/output/progress.h"
#include "cli/output/traffic.h"

namespace encke::cli {
namespace {

struct BufferFlags {
  std::string id;
  Words ids;
  std::string file;
  std::string worker;
  std::string order;
  OptionalText range;
  OptionalText timeout;
  bool rdma_only = false;
  bool all_users = false;
};

std::string BuffersTable(const std::vector<v1::Buffer>& buffers, bool with_users) {
  if (buffers.empty()) return "No buffers.\n";
  std::vector<Row> rows = {{"ID", "STATE", "SIZE", "TYPE", "SHAPE", "WORKERS", "STAYS"}};
  for (const v1::Buffer& buffer : buffers) {
    const v1::Array& array = buffer.array();
    const char* stays = "until dropped";
    if (!buffer.job().empty()) stays = "until dropped, or its job expires";
    if (!buffer.holder().empty()) stays = "while its client holds it";
    if (!buffer.held()) stays = "while jobs need it";
    rows.push_back({buffer.id(), NameOf(buffer.state()), FormatBytes(array.size_bytes()),
                    array.dtype().starts_with('[') ? "struct" : OrDash(array.dtype()),
                    OrDash(absl::StrJoin(array.shape(), ",")),
                    OrDash(absl::StrJoin(buffer.workers(), ",")), stays});
    if (with_users) rows.back().insert(rows.back().begin(), buffer.user());
  }
  if (with_users) rows[0].insert(rows[0].begin(), "USER");
  return FormatTable(rows);
}

Json BufferObject(const v1::Buffer& buffer) {
  return {{"id", buffer.id()},
          {"user", buffer.user()},
          {"state", NameOf(buffer.state())},
          {"bytes", buffer.array().size_bytes()},
          {"dtype", OrNull(buffer.array().dtype())},
          {"shape", ListOf(buffer.array().shape())},
          {"workers", ListOf(buffer.workers())},
          {"job", OrNull(buffer.job())},
          {"held", buffer.held()},
          {"durable", buffer.durable()},
          {"created", Timestamp(buffer.created_unix_us())}};
}

std::string BuffersJson(const std::vector<v1::Buffer>& buffers) {
  return Dump({{"buffers", ListOf(buffers, BufferObject)}});
}

std::string MovedJson(const std::string& id, uint64_t size_bytes) {
  return Dump({{"id", id}, {"bytes", size_bytes}});
}

// Connects, and runs `move` under a progress bar. An interrupt stops it, leaving no partial file.
template <typename Move>
auto WithProgress(const CommonFlags& common, const BufferFlags& flags, Move move)
    -> std::invoke_result_t<Move, client::Client&, const client::MoveOptions&> {
  absl::Duration timeout = absl::InfiniteDuration();
  ENCKE_TRY(SetIfGiven(timeout, DurationFlag, "--timeout", flags.timeout));
  client::MoveOptions options{.rdma_only = flags.rdma_only, .deadline = After(timeout)};
  Interrupts interrupts;
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  std::atomic<bool> interrupted = false;
  const auto stop = interrupts.Intercept([&] { interrupted = true; });
  ProgressBar bar;
  options.on_progress = [&](uint64_t done_bytes, uint64_t total_bytes) {
    bar.Show(done_bytes, total_bytes);
    return !interrupted;
  };
  return move(pool, options);
}

absl::StatusOr<std::optional<client::ByteRange>> RangeFlag(const OptionalText& text) {
  if (!text) return std::nullopt;
  const std::vector<std::string> ends = absl::StrSplit(*text, ':');
  if (ends.size() != 2 || ends[1].empty()) {
    return Invalid("--range '", *text, "' is not A:B; the first 16 bytes are 0:16");
  }
  ENCKE_ASSIGN(const uint64_t begin, BytesFlag("--range", ends[0].empty() ? "0" : ends[0]));
  ENCKE_ASSIGN(const uint64_t end, BytesFlag("--range", ends[1]));
  if (end < begin) return Invalid("--range ", *text, " ends before it begins");
  return client::ByteRange{begin, end - begin};
}

Outcome PutBuffer(const CommonFlags& common, const BufferFlags& flags) {
  ENCKE_ASSIGN(const auto order, OrderFlag(flags.order));
  ENCKE_ASSIGN(const client::Array array, OpenArray("buffer put", flags.file, order));
  ENCKE_ASSIGN(const client::Buffer buffer,
               WithProgress(common, flags, [&](client::Client& pool, const auto& move) {
                 return pool.Put(array, {.worker = flags.worker, .lasting = true, .move = move});
               }));
  return PrintResult(common.json ? MovedJson(buffer.id(), array.size_bytes()) : buffer.id() + "\n");
}

Outcome CopyBuffer(const CommonFlags& common, const BufferFlags& flags) {
  ENCKE_ASSIGN(const client::Buffer buffer, BufferNamed("ID", flags.id));
  const absl::Time start = Now();
  ENCKE_ASSIGN(const v1::Traffic traffic,
               WithProgress(common, flags, [&](client::Client& pool, const auto& move) {
                 return pool.Copy(buffer, flags.worker, move);
               }));
  const double seconds = SecondsSince(start);
  if (common.json) {
    Print(Dump(WithTraffic({{"id", buffer.id()}, {"worker", flags.worker}, {"seconds", seconds}},
                           traffic)));
  } else if (traffic.rails().empty()) {
    Print(absl::StrCat(buffer.id(), " is on ", flags.worker, "; no bytes had to move\n"));
  } else {
    Print(absl::StrCat("Copied ", buffer.id(), " to ", flags.worker, " in ", FormatSeconds(seconds),
                       ": ", OneLine(TrafficText(traffic)), "\n"));
  }
  return ExitStatus::kDone;
}

Outcome GetBuffer(const CommonFlags& common, const BufferFlags& flags) {
  ENCKE_ASSIGN(const client::Buffer buffer, BufferNamed("ID", flags.id));
  ENCKE_ASSIGN(const auto range, RangeFlag(flags.range));
  ENCKE_ASSIGN(const uint64_t size_bytes,
               WithProgress(common, flags, [&](client::Client& pool, const auto& move) {
                 return pool.Save(buffer, flags.file, range, move);
               }));
  if (common.json) Print(MovedJson(buffer.id(), size_bytes));
  return ExitStatus::kDone;
}

Outcome ListBuffers(const CommonFlags& common, const BufferFlags& flags) {
  v1::ListBuffersRequest request;
  request.set_all_users(flags.all_users);
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  ENCKE_ASSIGN(const std::vector<v1::Buffer> buffers, pool.ListBuffers(request));
  return PrintResult(common.json ? BuffersJson(buffers) : BuffersTable(buffers, flags.all_users));
}

Outcome DropBuffers(const CommonFlags& common, const BufferFlags& flags) {
  std::vector<client::Buffer> buffers;
  for (const std::string& id : flags.ids) {
    ENCKE_ASSIGN(client::Buffer buffer, BufferNamed("ID", id));
    buffers.push_back(std::move(buffer));
  }
  ENCKE_ASSIGN(client::Client pool, Connect(common));
  std::vector<v1::Buffer> dropped;
  for (const client::Buffer& buffer : buffers) {
    ENCKE_ASSIGN(dropped.emplace_back(), pool.Drop(buffer));
    if (!common.json) Print(absl::StrCat("Dropped ", dropped.back().id(), "\n"));
  }
  if (common.json) Print(BuffersJson(dropped));
  return ExitStatus::kDone;
}

}  // namespace

void AddBufferCommand(Syntax& program) {
  auto& flags = program.NewFlags<BufferFlags>();
  Syntax buffer = program.Group("buffer", "Keep arrays in the pool");
  Syntax put =
      buffer.Command("put", "Keep a file's array on a worker, and print its id", PutBuffer, flags);
  put.Value("file", "FILE", flags.file, ".npy, or raw bytes")->required();
  put.Value("--on", "WORKER", flags.worker, "By default, the one that holds least");
  put.Value("--order", "C|F", flags.order, "How kernels see a Fortran-order array");
  Syntax copy = buffer.Command("copy", "Give another worker a copy", CopyBuffer, flags);
  copy.Value("id", "ID", flags.id, "The buffer")->required();
  copy.Value("--to", "WORKER", flags.worker, "The worker")->required();
  Syntax get = buffer.Command("get", "Save a buffer, or part of it", GetBuffer, flags);
  get.Value("id", "ID", flags.id, "The buffer")->required();
  get.Value("file", "FILE", flags.file, ".npy, or raw bytes")->required();
  get.Value("--range", "A:B", flags.range, "Only the bytes from A up to, but not including, B");
  for (Syntax* command : {&put, &copy, &get}) {
    command->Switch("--rdma-only", flags.rdma_only, "Fail rather than use anything but RDMA");
    command->Value("--timeout", "DURATION", flags.timeout, "Give up after this long");
  }
  buffer.Command("list", "List the buffers", ListBuffers, flags)
      .Switch("--all-users", flags.all_users, "For admins: everyone's");
  Syntax drop = buffer.Command("drop", "Free buffers, once no job needs them", DropBuffers, flags);
  drop.Values("ids", "ID", flags.ids, "The buffers")->required();
}

}  // namespace encke::cli
