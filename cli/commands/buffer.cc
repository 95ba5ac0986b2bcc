#include <atomic>

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/units.h"
#include "cli/commands/commands.h"
#include "cli/input/connect.h"
#include "cli/input/flag_values.h"
#include "cli/input/request_flags.h"
#include "cli/input/signals.h"
#include "cli/output/job_summary.h"
#include "cli/output/json.h"
#include "cli/output/progress.h"
#include "cli/output/table.h"

namespace encke::cli {
namespace {

// Connects and calls `move` under a progress bar. An interrupt ends it, and leaves no part of a
// file.
template <typename Move>
auto WithProgress(const Flags& flags, Move move)
    -> std::invoke_result_t<Move, client::Client&, const client::MoveOptions&> {
  client::MoveOptions options{.rdma_only = flags.buffer.rdma_only};
  if (flags.buffer.timeout) {
    ENCKE_ASSIGN(const absl::Duration limit, DurationFlag("--timeout", *flags.buffer.timeout));
    options.deadline = After(limit);
  }
  Interrupts interrupts;
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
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

}  // namespace

Outcome PutBuffer(const Flags& flags) {
  ENCKE_ASSIGN(const auto order, OrderFlag(flags.buffer.order));
  ENCKE_ASSIGN(const client::Array array, OpenArray("buffer put", flags.buffer.file, order));
  ENCKE_ASSIGN(const client::Buffer buffer,
               WithProgress(flags, [&](client::Client& pool, const client::MoveOptions& move) {
                 return pool.Put(array,
                                 {.worker = flags.buffer.worker, .lasting = true, .move = move});
               }));
  Print(flags.common.json ? MovedJson(buffer.id(), array.size_bytes()) : buffer.id() + "\n");
  return ExitStatus::kDone;
}

Outcome CopyBuffer(const Flags& flags) {
  ENCKE_ASSIGN(const client::Buffer buffer, BufferNamed("ID", flags.buffer.id));
  const absl::Time start = Now();
  ENCKE_ASSIGN(const v1::Traffic traffic,
               WithProgress(flags, [&](client::Client& pool, const client::MoveOptions& move) {
                 return pool.Copy(buffer, flags.buffer.worker, move);
               }));
  const double seconds = SecondsSince(start);
  if (flags.common.json) {
    Print(CopiedJson(buffer.id(), flags.buffer.worker, traffic, seconds));
  } else if (traffic.rails().empty()) {
    Print(absl::StrCat(buffer.id(), " is on ", flags.buffer.worker, "; no bytes had to move\n"));
  } else {
    Print(absl::StrCat("Copied ", buffer.id(), " to ", flags.buffer.worker, " in ",
                       FormatSeconds(seconds), ": ", OneLine(TrafficText(traffic)), "\n"));
  }
  return ExitStatus::kDone;
}

Outcome GetBuffer(const Flags& flags) {
  ENCKE_ASSIGN(const client::Buffer buffer, BufferNamed("ID", flags.buffer.id));
  ENCKE_ASSIGN(const auto range, RangeFlag(flags.buffer.range));
  ENCKE_ASSIGN(const uint64_t size_bytes,
               WithProgress(flags, [&](client::Client& pool, const client::MoveOptions& move) {
                 return pool.Save(buffer, flags.buffer.file, range, move);
               }));
  if (flags.common.json) Print(MovedJson(buffer.id(), size_bytes));
  return ExitStatus::kDone;
}

Outcome ListBuffers(const Flags& flags) {
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  ENCKE_ASSIGN(const std::vector<v1::Buffer> buffers, pool.ListBuffers());
  Print(flags.common.json ? BuffersJson(buffers) : BuffersTable(buffers));
  return ExitStatus::kDone;
}

Outcome DropBuffers(const Flags& flags) {
  std::vector<client::Buffer> buffers;
  for (const std::string& id : flags.buffer.ids) {
    ENCKE_ASSIGN(client::Buffer buffer, BufferNamed("ID", id));
    buffers.push_back(std::move(buffer));
  }
  ENCKE_ASSIGN(client::Client pool, Connect(flags.common));
  std::vector<v1::Buffer> dropped;
  for (const client::Buffer& buffer : buffers) {
    ENCKE_ASSIGN(dropped.emplace_back(), pool.Drop(buffer));
    if (!flags.common.json) Print(absl::StrCat("Dropped ", dropped.back().id(), "\n"));
  }
  if (flags.common.json) Print(BuffersJson(dropped));
  return ExitStatus::kDone;
}

}  // namespace encke::cli
