#include "broker/api/buffer_queries.h"

#include "base/clock.h"
#include "base/ids.h"
#include "base/status.h"
#include "base/units.h"
#include "broker/jobs/submission.h"
#include "proto/buffers.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

constexpr uint64_t kBufferPageBytes = 1 * kMiB;
constexpr uint64_t kMaxLayoutBytes = 128 * kKiB;

// A Job with the `kept` and `taken` of the job's request or result. Unset if there is no such job.
std::optional<v1::Job> BuffersOfJob(const tuplespace::Space& space, const std::string& key) {
  if (const auto result = space.Find(schema::kResult, key)) return schema::Body<v1::Job>(*result);
  const auto tuple = space.Find(schema::kRequest, key);
  if (!tuple) return std::nullopt;
  const auto request = schema::Body<v1::Request>(*tuple);
  v1::Job job;
  *job.mutable_kept() = request.kept();
  *job.mutable_taken() = request.taken();
  return job;
}

// The layout and real id of the input `id`. A resubmitted job may name one that has been dropped.
absl::StatusOr<v1::Array> Resolve(Core& core, const std::string& user, const std::string& job,
                                  const std::string& id) {
  const absl::StatusOr<v1::Buffer> buffer = FindBuffer(core, user, id);
  if (buffer.ok()) {
    v1::Array array = schema::LayoutOf(buffer->array());
    array.set_pooled(buffer->id());
    return array;
  }
  const v1::Job earlier = BuffersOfJob(core.space(), schema::JobKey(user, job)).value_or(v1::Job());
  const auto found = std::ranges::find(earlier.taken(), id, &v1::Output::name);
  if (found == earlier.taken().end()) return buffer.status();
  return found->array();
}

// If `id` is JOB:NAME, the id of the buffer that the job keeps as NAME. Otherwise `id` itself.
absl::StatusOr<std::string> KeptAs(const tuplespace::Space& space, const std::string& user,
                                   const std::string& id) {
  const size_t colon = id.rfind(':');
  if (colon == std::string::npos) return id;
  const std::string job = id.substr(0, colon);
  const std::string name = id.substr(colon + 1);
  const std::optional<v1::Job> buffers = BuffersOfJob(space, schema::JobKey(user, job));
  if (!buffers) {
    return absl::FailedPreconditionError(
        absl::StrCat("there is no buffer ", id, ", and no job ", job, "; `encke jobs` lists them"));
  }
  const Outputs& kept = buffers->kept();
  const auto found = std::ranges::find(kept, name, &v1::Output::name);
  if (found != kept.end()) return found->array().pooled();
  if (!buffers->placed_as().empty() && buffers->reservation().empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("the client of job ", job, " has released its buffers"));
  }
  return absl::FailedPreconditionError(
      absl::StrCat("job ", job, " keeps no buffer named ", name, "; submit it with --keep ", name));
}

absl::Status CheckDestination(const BufferCatalog& catalog, const std::string& name,
                              uint64_t size_bytes) {
  ENCKE_TRY(CheckName("a worker's name", name));
  const auto worker = catalog.workers().find(name);
  if (worker == catalog.workers().end()) {
    return absl::NotFoundError(
        absl::StrCat("no worker is named ", name, "; `encke devices` lists them"));
  }
  const uint64_t budget_bytes = worker->second.buffer_budget_bytes();
  if (size_bytes <= budget_bytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the buffer has ", FormatBytes(size_bytes),
                                                   ", and the --buffer-memory of ", name, " is ",
                                                   FormatBytes(budget_bytes)));
}

absl::Status CompletePut(Core& core, const v1::Move& asked, v1::Move& move) {
  const BufferCatalog& catalog = core.Settle(Now()).catalog();
  const v1::Array& array = asked.array();
  ENCKE_TRY(CheckName("the new buffer's id", asked.buffer()));
  ENCKE_TRY(CheckName("the name of its bytes", array.buffer()));
  ENCKE_TRY(trust::CheckBufferName(move.user(), array.buffer()));
  if (asked.buffer().find(':') != std::string::npos)
    return Invalid("only a job's buffers have a :");
  if (array.ByteSizeLong() > kMaxLayoutBytes) return Invalid("its type and shape are too long");
  const v1::Buffer* same_id = catalog.Find(schema::JobKey(move.user(), asked.buffer()));
  if (same_id != catalog.FindByName(array.buffer())) {
    return absl::AlreadyExistsError("that id, or that name, belongs to another buffer");
  }
  move.set_buffer(asked.buffer());
  if (same_id != nullptr) {
    // The client is retrying a PUT whose answer was lost.
    move.set_kind(v1::Move::LOCATE);
    return absl::OkStatus();
  }
  *move.mutable_array() = array;
  move.set_holder(HolderName(move.user(), asked.holder()));
  move.set_durable(asked.holder().empty());
  if (!move.worker().empty()) return CheckDestination(catalog, move.worker(), array.size_bytes());
  const auto emptiest = EmptiestWorker(core.space(), catalog, array.size_bytes());
  if (!emptiest) {
    return absl::FailedPreconditionError(absl::StrCat(
        "no worker can take ", FormatBytes(array.size_bytes()), "; start one with `encke worker`"));
  }
  move.set_worker(*emptiest);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::Buffer> FindBuffer(Core& core, const std::string& user, const std::string& id) {
  ENCKE_TRY(CheckName("a buffer's id", id));
  const BufferCatalog& catalog = core.Settle(Now()).catalog();
  const v1::Buffer* buffer = catalog.Find(schema::JobKey(user, id));
  if ((buffer == nullptr || !buffer->held()) && catalog.WasAbandoned(schema::JobKey(user, id))) {
    return absl::FailedPreconditionError(
        absl::StrCat("buffer ", id,
                     " was freed because its client was suspended or cut off for longer than the ",
                     "broker's --retain-silent; make it again"));
  }
  if (buffer == nullptr) {
    ENCKE_ASSIGN(const std::string own_id, KeptAs(core.space(), user, id));
    buffer = catalog.Find(schema::JobKey(user, own_id));
  }
  if (buffer != nullptr && buffer->held()) return catalog.Describe(*buffer);
  return absl::FailedPreconditionError(
      absl::StrCat("there is no buffer ", id,
                   "; it may have been dropped or gone with its client, and `encke buffer list` "
                   "shows those that remain"));
}

absl::StatusOr<Outputs> ResolveInputs(Core& core, const std::string& user,
                                      v1::Submission& submission) {
  Outputs taken;
  for (v1::Argument& argument : *submission.mutable_arguments()) {
    if (!argument.array().has_pooled()) continue;
    v1::Output& input = *taken.Add();
    input.set_name(argument.array().pooled());
    const absl::StatusOr<v1::Array> array = Resolve(core, user, submission.id(), input.name());
    ENCKE_TRY(Annotate(array.status(), "argument ", argument.name().substr(0, 200)));
    *argument.mutable_array() = *input.mutable_array() = *array;
  }
  return taken;
}

absl::StatusOr<v1::Move> CheckMove(Core& core, const std::string& user, const v1::Move& asked) {
  if (asked.kind() == v1::Move::KIND_UNSPECIFIED || !v1::Move::Kind_IsValid(asked.kind())) {
    return Invalid("a move needs a kind");
  }
  v1::Move move;
  move.set_kind(asked.kind());
  move.set_user(user);
  move.set_worker(asked.worker());
  move.set_rdma_only(asked.rdma_only());
  move.set_asked_unix_us(absl::ToUnixMicros(Now()));
  if (move.kind() == v1::Move::PUT) {
    ENCKE_TRY(CompletePut(core, asked, move));
    return move;
  }
  ENCKE_ASSIGN(const v1::Buffer buffer, FindBuffer(core, user, asked.buffer()));
  move.set_buffer(buffer.id());
  if (move.kind() == v1::Move::COPY) {
    ENCKE_TRY(
        CheckDestination(core.scheduler().catalog(), move.worker(), buffer.array().size_bytes()));
  } else {
    move.clear_worker();
  }
  return move;
}

absl::StatusOr<v1::BufferList> ListBuffers(Core& core, const rpc::Identity& caller,
                                           const v1::ListBuffersRequest& request) {
  const bool all = request.all_users();
  if (all && !caller.is_admin()) {
    return absl::PermissionDeniedError("only an admin may list all users' buffers");
  }
  const BufferCatalog& catalog = core.Settle(Now()).catalog();
  const auto& buffers = catalog.buffers();
  v1::BufferList list;
  uint64_t bytes = 0;
  // A page token is the last buffer's id or, for all users, its key.
  const std::string& after = request.page_token();
  for (auto entry = buffers.upper_bound(all ? after : schema::JobKey(caller.user, after));
       entry != buffers.end() && (all || entry->second.user() == caller.user); ++entry) {
    const v1::Buffer& buffer = entry->second;
    if (!catalog.IsNeeded(buffer) || catalog.StateOf(buffer) == v1::Buffer::FAILED) continue;
    bytes += (*list.add_buffers() = catalog.Describe(buffer)).ByteSizeLong();
    if (bytes < kBufferPageBytes) continue;
    list.set_next_page_token(all ? entry->first : buffer.id());
    break;
  }
  return list;
}

absl::StatusOr<v1::BufferList> DropBuffers(Core& core, const std::string& user,
                                           const v1::BufferNames& names) {
  if (names.ids_size() > schema::kMaxNamesPerCall)
    return Invalid("drop at most ", schema::kMaxNamesPerCall, " at once");
  v1::BufferList dropped;
  v1::Transaction transaction;
  for (const std::string& id : names.ids()) {
    absl::StatusOr<v1::Buffer> buffer = FindBuffer(core, user, id);
    if (absl::IsFailedPrecondition(buffer.status())) continue;
    ENCKE_TRY(buffer.status());
    if (buffer->id() != id) {
      return Invalid(id, " is only another name for buffer ", buffer->id(),
                     "; to drop that, give its own id");
    }
    *dropped.add_buffers() = *buffer;
    buffer->set_held(false);
    buffer->clear_state();
    buffer->clear_workers();
    schema::AddPut(transaction, schema::kBuffer, KeyOf(*buffer), *buffer);
  }
  if (!transaction.operations().empty()) core.Commit(std::move(transaction));
  return dropped;
}

}  // namespace encke::broker
