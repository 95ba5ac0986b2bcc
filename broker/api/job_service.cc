#include "broker/api/job_service.h"

#include "absl/strings/match.h"
#include "base/clock.h"
#include "broker/api/buffer_queries.h"
#include "broker/api/job_queries.h"
#include "broker/api/methods.h"
#include "broker/api/model_queries.h"
#include "broker/jobs/results.h"
#include "broker/jobs/submission.h"
#include "proto/runtimes.h"
#include "proto/schema.h"

namespace encke::broker {
namespace {

std::vector<std::string> StagedInputs(const std::string& user, const v1::Submission& submission) {
  std::vector<std::string> buffers;
  if (!submission.staged() && !submission.detached()) return buffers;
  for (const v1::Argument& argument : submission.arguments()) {
    const std::string& name = argument.array().buffer();
    if (!name.empty() && trust::CheckBufferName(user, name).ok()) buffers.push_back(name);
  }
  return buffers;
}

absl::Status CheckArgumentCounts(const v1::Submission& submission, const Limit& limit) {
  int most = submission.arguments_size();
  for (const v1::Step& step : submission.steps()) most = std::max(most, step.arguments_size());
  for (const v1::Variant& one : submission.variants()) most = std::max(most, one.arguments_size());
  return limit.Check("a launch's arguments come to", most, "put some in a struct or a buffer");
}

// Normally a device's compiler decides whether a kernel is valid. But if no device has its language
// and Clang rejects it, a typo is so likely that the job is refused instead of left to wait.
absl::Status CheckMayCompile(const v1::Request& request, const Readings& readings,
                             const DevicePool& pool) {
  if (request.detached() || !request.variants().empty() || pool.devices().empty()) {
    return absl::OkStatus();
  }
  for (int i = 0; i < std::max(request.kernels_size(), 1); ++i) {
    const v1::Reading* reading =
        readings(request.kernels().empty() ? request.kernel() : request.kernels(i));
    if (reading == nullptr || !reading->has_port() || reading->port().has_program() ||
        !absl::StrContains(reading->diagnostics(), "error: ")) {
      continue;
    }
    const auto has_compiler = [&](const auto& entry) {
      return schema::RuntimeFor(entry.second.description, reading->program().api()) != nullptr;
    };
    if (std::ranges::any_of(pool.devices(), has_compiler)) continue;
    return absl::AbortedError(absl::StrCat(
        "the kernel does not compile for a port, and no device takes its own language:\n",
        reading->diagnostics(),
        "If it is right, give --device-timeout to wait for such a device."));
  }
  return absl::OkStatus();
}

const char* WhyCancelled(const rpc::Stream& call) {
  return call.origin.claim.as_user.empty() ? "at its user's request" : "at an admin's request";
}

// Whether a submission's uploaded inputs may be discarded. After any other refusal the client may
// retry at once with the same inputs. Inputs that passed a limit must stop counting toward it.
bool IsFinal(const absl::Status& status) {
  return status.ok() || absl::IsInvalidArgument(status) || absl::IsAlreadyExists(status) ||
         absl::IsAborted(status) || absl::IsResourceExhausted(status);
}

}  // namespace

JobService::JobService(const Parts& parts)
    : parts_(parts),
      batches_(parts.core, parts.quotas, parts.outputs),
      unsent_bytes_(parts.limits.user_unread_bytes,
                    "your answers that wait for the broker's disk come to",
                    "try again when it has caught up") {}

template <typename Request, typename Answer>
rpc::Acceptor JobService::Query(Answer answer) {
  return Unary<Request>([this, answer](const StreamPtr& stream, const Request& request) {
    const rpc::Identity& who = stream->identity;
    if (const absl::Status room = unsent_bytes_.Check(who.user, 0); !room.ok() && who.is_client()) {
      return stream->Finish(room);
    }
    const uint64_t changes = parts_.core.space().change_count();
    auto reply = answer(*stream, request);
    const bool wrote = parts_.core.space().change_count() != changes;
    // While commits are failing, an answer that may not be durable is better than none.
    if (!reply.ok() || !parts_.journal.health().ok()) return Reply(*stream, reply);
    const Quota::Charge charge = unsent_bytes_.Add(who.user, reply->ByteSizeLong());
    const auto shared = std::make_shared<decltype(reply)>(std::move(reply));
    parts_.journal.WhenDurable([stream, charge, shared] { Reply(*stream, *shared); },
                               [stream, shared, wrote](const absl::Status& why) {
                                 wrote ? stream->Finish(why) : Reply(*stream, *shared);
                               });
  });
}

template <typename Request, typename Handle>
rpc::Acceptor JobService::JobCallMethod(bool streaming, Handle handle) {
  return [this, streaming, handle](const StreamPtr& stream) {
    const auto call = std::make_shared<JobCall>(stream, streaming);
    rpc::Stream::Handlers handlers = Receive<Request>(
        stream, streaming, [=](Request&& request) { handle(call, std::move(request)); });
    if (streaming) handlers.on_half_close = [call] { call->NoteHalfClose(); };
    handlers.on_close = [this, call](const absl::Status&) {
      parts_.waiters.Drop(*call, Now());
      parts_.holders.Detach(*call, Now());
    };
    return handlers;
  };
}

void JobService::AddMethods(rpc::Methods& methods) {
  AddJobMethods(methods);
  Core& core = parts_.core;
  const auto for_user = [&core](auto query) {
    return [&core, query](const rpc::Stream& call, const auto& request) {
      return query(core, call.identity.user, request);
    };
  };
  methods[Method("GetJob")] = Query<v1::JobName>(for_user(GetJob));
  methods[Method("Explain")] = Query<v1::JobName>(for_user(ExplainJob));
  methods[Method("ListJobs")] =
      Query<v1::ListJobsRequest>([&core](const rpc::Stream& call, const auto& request) {
        return ListJobs(core, call.identity, request);
      });
  methods[Method("ListBatches")] =
      Query<v1::ListBatchesRequest>([this](const rpc::Stream& call, const auto& page) {
        return batches_.List(call.identity.user, page);
      });
  methods[Method("ChangeBatch")] = Query<v1::ChangeBatchRequest>(
      [this](const rpc::Stream& call, const auto& request) -> absl::StatusOr<v1::ChangeBatchReply> {
        if (request.action() != v1::ChangeBatchRequest::FORGET) ENCKE_TRY(parts_.journal.health());
        return batches_.Change(call.identity, request, WhyCancelled(call));
      });
  methods[Method("Cancel")] = Query<v1::JobName>(
      [this](const rpc::Stream& call, const auto& name) -> absl::StatusOr<v1::Job> {
        ENCKE_TRY(parts_.journal.health());
        return CancelJob(parts_.core, call.identity.user, name, WhyCancelled(call));
      });
  methods[Method("Drain")] = Query<v1::DrainRequest>(
      [this](const auto& /*call*/, const auto& request) -> absl::StatusOr<v1::DeviceList> {
        ENCKE_TRY(parts_.journal.health());
        return DrainDevices(parts_.core, request);
      });
  methods[Method("ListModels")] =
      Unary<v1::ListModelsRequest>([this](const StreamPtr& stream, const auto& page) {
        ListModels(parts_.core, parts_.fitter, page,
                   [stream](const v1::ModelList& list) { Reply<v1::ModelList>(*stream, list); });
      });
  methods[Method("ListTuningModels")] = Query<v1::ListTuningModelsRequest>(
      [this](const rpc::Stream& call, const auto& page) -> absl::StatusOr<v1::TuningModelList> {
        return parts_.tuner.List(call.identity, page);
      });
  methods[Method("ImportModels")] = Query<v1::ImportModelsRequest>(
      [this](const auto& /*call*/, const auto& request) -> absl::StatusOr<v1::ImportModelsReply> {
        ENCKE_TRY(parts_.journal.health());
        return ImportModels(parts_.core, request);
      });
  // The next two do not check the journal's health, since they are the remedy for a full disk.
  methods[Method("Forget")] = Query<v1::JobNames>(for_user(ForgetJobs));
  // A receipt that a crash loses only makes its result stay, so this does not wait for the disk.
  methods[Method("MarkFetched")] =
      Unary<v1::Receipts>([this](const StreamPtr& stream, const auto& receipts) {
        const absl::Status status = MarkFetched(parts_.core, stream->identity.user, receipts);
        if (status.ok()) stream->Send(v1::MarkFetchedReply());
        stream->Finish(status);
      });
}

void JobService::AddJobMethods(rpc::Methods& methods) {
  methods[Method("Prepare")] =
      Unary<v1::KernelSource>([this](const StreamPtr& stream, v1::KernelSource source) {
        parts_.kernels.Prepare(stream->identity, std::move(source), /*callback_bytes=*/0,
                               [stream](const auto& prepared) { Reply(*stream, prepared); });
      });
  methods[Method("DryRun")] =
      Unary<v1::Submission>([this](const StreamPtr& stream, v1::Submission submission) {
        BuildRequest(stream->identity, std::move(submission),
                     [this, stream](const absl::StatusOr<v1::Request>& request) {
                       if (!request.ok()) return stream->Finish(request.status());
                       const absl::Time now = Now();
                       v1::Explanation plan;
                       plan.mutable_job()->set_kernel(request->kernel());
                       plan.mutable_job()->set_kernel_name(request->kernel_name());
                       *plan.add_decisions() =
                           parts_.core.Settle(now).explainer().DryRun(*request, now);
                       Reply<v1::Explanation>(*stream, plan);
                     });
      });
  methods[Method("PrepareTrial")] =
      Unary<v1::Submission>([this](const StreamPtr& stream, v1::Submission submission) {
        BuildRequest(stream->identity, std::move(submission),
                     [this, stream](const absl::StatusOr<v1::Request>& request) {
                       if (!request.ok()) return stream->Finish(request.status());
                       parts_.tuner.PrepareTrial(
                           stream->identity, *request,
                           [stream](const auto& trial) { Reply(*stream, trial); });
                     });
      });
  methods[Method("Submit")] = JobCallMethod<v1::Submission>(
      /*streaming=*/false,
      [this](const JobCallPtr& call, v1::Submission job) { Submit(call, 0, std::move(job)); });
  methods[Method("Wait")] = JobCallMethod<v1::JobName>(
      /*streaming=*/false,
      [this](const JobCallPtr& call, const v1::JobName& name) { Wait(call, 0, name); });
  methods[Method("Run")] = JobCallMethod<v1::RunRequests>(
      /*streaming=*/true, [this](const JobCallPtr& call, v1::RunRequests batch) {
        call->NoteMessage(Now());
        for (v1::RunRequest& request : *batch.mutable_requests()) {
          if (request.has_holder()) {
            const absl::Status held = parts_.holders.Attach(
                HolderName(call->identity().user, request.holder()), *call, Now());
            if (!held.ok()) call->Refuse(held);
          } else if (request.has_wait()) {
            Wait(call, request.tag(), request.wait());
          } else {
            Submit(call, request.tag(), std::move(*request.mutable_submit()));
          }
        }
      });
}

void JobService::BuildRequest(const rpc::Identity& who, v1::Submission submission,
                              RequestCallback callback) {
  const absl::Status counted = CheckArgumentCounts(submission, parts_.limits.arguments);
  if (!counted.ok()) return callback(counted);
  auto& step_sources = *submission.mutable_step_sources();
  const bool own = submission.has_source();
  if (!own && step_sources.empty())
    return callback(BuildFromHashes(who.user, std::move(submission)));
  if (std::cmp_greater(step_sources.size(), kMaxKernelsInSequence)) {
    return callback(Invalid("a job has at most ", kMaxKernelsInSequence, " sources"));
  }
  v1::KernelSource source = std::move(own ? *submission.mutable_source() : *step_sources.rbegin());
  if (!own) step_sources.RemoveLast();
  const uint64_t submission_bytes = submission.SpaceUsedLong();
  parts_.kernels.Prepare(
      who, std::move(source), submission_bytes,
      [this, who, own, submission = std::move(submission),
       callback = std::move(callback)](const absl::StatusOr<v1::PreparedKernel>& prepared) mutable {
        if (!prepared.ok()) return callback(prepared.status());
        if (!prepared->wanted().empty()) {
          return callback(Invalid("the source includes ", prepared->wanted(0).spelling(),
                                  "; answer each include that Prepare asks for"));
        }
        if (prepared->wants_binary()) {
          return callback(Invalid("the binary is not in the broker's store, from which an unused ",
                                  "one expires; load the kernel again"));
        }
        if (own) submission.set_kernel_hash(prepared->hash());
        BuildRequest(who, std::move(submission), std::move(callback));
      });
}

absl::StatusOr<v1::Request> JobService::BuildFromHashes(const std::string& user,
                                                        v1::Submission submission) const {
  const Readings readings = [this](const std::string& hash) { return parts_.kernels.Find(hash); };
  ENCKE_ASSIGN(Outputs taken, ResolveInputs(parts_.core, user, submission));
  ENCKE_ASSIGN(v1::Request request, MakeRequest(submission, user, readings, Now()));
  *request.mutable_taken() = std::move(taken);
  if (submission.has_device_timeout_seconds()) return request;
  absl::Status launch = parts_.core.scheduler().matchmaker().CheckLaunch(request);
  launch.Update(CheckMayCompile(request, readings, parts_.core.scheduler().pool()));
  // A job that was accepted before stays accepted, whichever devices have left since.
  if (launch.ok() || FindJob(parts_.core, user, request.id()).ok()) return request;
  return launch;
}

void JobService::Submit(const JobCallPtr& call, uint64_t tag, v1::Submission submission) {
  call->NoteRequest();
  std::vector<std::string> inputs = StagedInputs(call->identity().user, submission);
  BuildRequest(call->identity(), std::move(submission),
               [this, call, tag, inputs = std::move(inputs)](absl::StatusOr<v1::Request> request) {
                 if (call->closed()) return;
                 absl::Status status = request.status();
                 if (status.ok() && !call->streaming()) status = ReturnOutputsInline(*request);
                 if (status.ok()) status = Enqueue(call, tag, *std::move(request));
                 if (!status.ok()) call->Answer(tag, status);
                 // If the job was queued, its request refers to these inputs, so they stay.
                 if (!IsFinal(status)) return;
                 for (const std::string& buffer : inputs) parts_.blob_collector.Discard(buffer);
               });
}

absl::Status JobService::Enqueue(const JobCallPtr& call, uint64_t tag, v1::Request request) {
  tuplespace::Space& space = parts_.core.space();
  ENCKE_TRY(parts_.journal.health());
  if (!request.detached()) {
    ENCKE_TRY(parts_.waiters.CheckWaitLimit(*call, /*submitter=*/true));
  } else if (call->identity().is_client()) {
    ENCKE_TRY(unsent_bytes_.Check(request.user(), 0));
  }
  ENCKE_ASSIGN(const SubmissionKind kind, ClassifySubmission(space, request));
  if (kind != SubmissionKind::kRepeated) {
    ENCKE_TRY(CheckRoom(space));
    ENCKE_TRY(parts_.quotas.CheckQuota(call->identity(), UserQuotas::CostOf(request)));
    ENCKE_TRY(parts_.outputs.CheckRoom(request));
    ENCKE_TRY(CheckInputs(*call, request));
  }
  ENCKE_TRY(parts_.holders.EnsureLease(request.user(), request.holder(), Now()));
  uint64_t lease = 0;
  if (NeedsItsClient(request)) {
    // A job that makes a client's buffers goes on for as long as those last.
    lease = parts_.holders.LeaseOf(request.holder(), *call);
    if (lease == 0) {
      ENCKE_ASSIGN(lease, parts_.waiters.LeaseOf(*call, Now()));
    }
  }
  const std::string id = request.id();
  const bool detached = request.detached();
  v1::Transaction transaction = Admit(space, std::move(request), kind, lease);
  if (!transaction.operations().empty()) ENCKE_TRY(space.Apply(std::move(transaction)).status());
  if (detached) {
    Acknowledge(call, tag, id);
  } else {
    parts_.waiters.Add(schema::JobKey(call->identity().user, id), {call, tag, /*submitter=*/true});
  }
  return absl::OkStatus();
}

absl::Status JobService::CheckInputs(const JobCall& call, const v1::Request& request) const {
  for (const v1::Binding& binding : request.call().bindings()) {
    const v1::Array& array = binding.buffer();
    if (!array.has_buffer() || (!request.staged() && call.streaming())) continue;
    if (!request.staged()) {
      return Invalid("argument `", binding.name(),
                     "` moves by the data path, which needs the Run stream or a staged submission");
    }
    const auto stored = parts_.blobs.FindDurable(array.buffer());
    if (!stored) {
      return absl::DataLossError(absl::StrCat("argument `", binding.name(),
                                              "` is not in the broker's store; put it again"));
    }
    if (stored->size_bytes != array.size_bytes() || stored->checksum != array.checksum()) {
      return Invalid("argument `", binding.name(), "` has not the size and checksum of buffer ",
                     array.buffer());
    }
  }
  return absl::OkStatus();
}

void JobService::Acknowledge(const JobCallPtr& call, uint64_t tag, const std::string& id) {
  v1::JobName name;
  name.set_id(id);
  absl::StatusOr<v1::Job> job = GetJob(parts_.core, call->identity().user, name);
  // clear_outputs would keep the outputs' memory.
  if (job.ok()) job->mutable_outputs()->DeleteSubrange(0, job->outputs_size());
  const Quota::Charge charge =
      unsent_bytes_.Add(call->identity().user, sizeof job + (job.ok() ? job->ByteSizeLong() : 0));
  parts_.journal.WhenDurable([call, tag, charge, job = std::move(job)] { call->Answer(tag, job); },
                             [call, tag](const absl::Status& why) { call->Answer(tag, why); });
}

void JobService::Wait(const JobCallPtr& call, uint64_t tag, const v1::JobName& name) {
  call->NoteRequest();
  const auto job = FindJob(parts_.core, call->identity().user, name.id());
  const absl::Status status =
      job.ok() ? parts_.waiters.CheckWaitLimit(*call, /*submitter=*/false) : job.status();
  if (!status.ok()) return call->Answer(tag, status);
  parts_.waiters.Add((*job)->key(), {call, tag});
}

}  // namespace encke::broker
