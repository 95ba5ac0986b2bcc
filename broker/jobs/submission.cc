#include "broker/jobs/submission.h"

#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "base/channel.h"
#include "base/ids.h"
#include "base/saturating.h"
#include "base/status.h"
#include "base/text.h"
#include "base/units.h"
#include "broker/jobs/job_record.h"
#include "broker/jobs/results.h"
#include "broker/jobs/tuning_request.h"
#include "broker/placement/selector_expression.h"
#include "broker/requests.h"
#include "kernels/binding.h"
#include "kernels/sequence.h"
#include "kernels/variant.h"
#include "proto/buffers.h"
#include "proto/schema.h"
#include "trust/grants.h"

namespace encke::broker {
namespace {

constexpr uint64_t kMaxCallBytes = 4 * kMiB;
constexpr int kMaxSelectors = 32;
constexpr int kMaxTags = 64;
constexpr size_t kMaxTagBytes = 1024;
constexpr size_t kMaxVariantNameBytes = 128;
constexpr size_t kMaxRelayReasonBytes = 1024;
constexpr double kDefaultTimeoutSeconds = 600;
constexpr double kDefaultDeviceTimeoutSeconds = 30;
constexpr double kMaxTimeoutSeconds = 366 * 86400;

absl::Status CheckBuffers(const std::string& user, const v1::Call& call, bool staged) {
  if (const uint64_t bytes = call.ByteSizeLong(); bytes > kMaxCallBytes) {
    return Invalid("the inline arguments come to ", FormatBytes(bytes), " and the limit is ",
                   FormatBytes(kMaxCallBytes), "; send large arrays by the data path");
  }
  size_t bulk = 0;
  absl::flat_hash_set<std::string> names;
  for (const v1::Binding& binding : call.bindings()) {
    const v1::Array& array = binding.buffer();
    if ((schema::IsBulk(array) || binding.kept()) && ++bulk > Channel::kMaxDescriptors) {
      return Invalid("a job may have at most ", Channel::kMaxDescriptors,
                     " buffers that are large, kept or from the pool");
    }
    if (!array.has_buffer()) continue;
    ENCKE_TRY(CheckName("a buffer's name", array.buffer()));
    ENCKE_TRY(trust::CheckBufferName(user, array.buffer()));
    if (staged && array.checksum().empty()) {
      return Invalid("argument `", binding.name(), "` is staged, and needs its checksum");
    }
    if (!staged && !names.insert(array.buffer()).second) {
      return Invalid("buffer ", array.buffer(), " is given twice; name each copy, or use same:");
    }
  }
  return absl::OkStatus();
}

// The digest has two parts: everything but the content of large inputs, and then that content. It
// omits how the job is awaited and which outputs are fetched, which a resubmission may change.
std::string DigestOf(const v1::Request& request) {
  v1::Request canonical;
  canonical.set_kernel(request.kernel());
  *canonical.mutable_call() = request.call();
  *canonical.mutable_require() = request.require();
  *canonical.mutable_prefer() = request.prefer();
  *canonical.mutable_kernels() = request.kernels();
  *canonical.mutable_variants() = request.variants();
  if (request.has_tuning()) *canonical.mutable_tuning()->mutable_space() = request.tuning().space();
  canonical.set_no_port(request.no_port());
  canonical.set_batch(request.batch());
  *canonical.mutable_tags() = request.tags();
  canonical.set_priority(request.priority());
  canonical.set_timeout_seconds(request.timeout_seconds());
  // What the broker derives may change between releases, and a stored digest must still match.
  const auto strip = [](v1::Call& call) {
    call.clear_workload();
    for (v1::Binding& binding : *call.mutable_bindings()) {
      binding.clear_returned();
      binding.clear_written();
    }
  };
  strip(*canonical.mutable_call());
  std::ranges::for_each(*canonical.mutable_call()->mutable_steps(), strip);
  for (v1::Alternative& variant : *canonical.mutable_variants()) strip(*variant.mutable_call());
  std::string inputs;
  for (v1::Binding& binding : *canonical.mutable_call()->mutable_bindings()) {
    if (!binding.buffer().has_buffer()) continue;
    v1::Array& array = *binding.mutable_buffer();
    absl::StrAppend(&inputs, request.staged() ? array.checksum() : array.buffer(), " ");
    array.set_buffer("");
    array.clear_checksum();
  }
  return absl::StrCat(Digest(canonical.SerializeAsString()), "-", Digest(inputs));
}

std::string WithoutInputs(const std::string& digest) { return digest.substr(0, digest.find('-')); }

absl::StatusOr<const v1::Reading*> ReadingOf(const Readings& readings, const std::string& hash) {
  if (hash.empty()) return Invalid("a submission needs a source, a kernel_hash or steps");
  if (const v1::Reading* reading = readings(hash)) return reading;
  return absl::NotFoundError("the broker has no kernel with this hash; send the source");
}

absl::Status AddVariant(const v1::Variant& variant, const v1::Reading& reading,
                        const kernels::BoundJob& job, v1::Alternative& bound) {
  ENCKE_TRY(CheckSelectors("require", variant.require()));
  ENCKE_ASSIGN(*bound.mutable_call(), kernels::BindVariant(reading, variant, job));
  bound.set_kernel(variant.kernel_hash());
  bound.set_api(reading.program().api());
  *bound.mutable_require() = variant.require();
  return absl::OkStatus();
}

absl::Status BindVariants(const v1::Submission& submission, const Readings& readings,
                          const v1::Reading& own, v1::Request& request) {
  if (submission.variants_size() > kernels::kMaxVariants) {
    return Invalid("a job has at most ", kernels::kMaxVariants, " variants");
  }
  for (const v1::Variant& variant : submission.variants()) {
    ENCKE_ASSIGN(const v1::Reading* reading, ReadingOf(readings, variant.kernel_hash()));
    const std::string name =
        Printable((variant.name().empty() ? kernels::KernelName(*reading) : variant.name())
                      .substr(0, kMaxVariantNameBytes));
    if (std::ranges::count(request.variants(), name, &v1::Alternative::name) > 0) {
      return Invalid("two variants are called ", name, ": give each a name of its own");
    }
    v1::Alternative& bound = *request.add_variants();
    bound.set_name(name);
    const kernels::BoundJob job{own, submission, *request.mutable_call()};
    ENCKE_TRY(Annotate(AddVariant(variant, *reading, job, bound), "variant ", name));
  }
  if (submission.variants().empty() || request.ByteSizeLong() <= kMaxCallBytes) {
    return absl::OkStatus();
  }
  return Invalid("with its variants', the inline arguments pass the limit of ",
                 FormatBytes(kMaxCallBytes));
}

absl::Status BindKernel(const v1::Submission& submission, const Readings& readings,
                        v1::Request& request) {
  ENCKE_ASSIGN(const v1::Reading* reading, ReadingOf(readings, submission.kernel_hash()));
  request.set_kernel(submission.kernel_hash());
  request.set_api(reading->program().api());
  request.set_kernel_name(kernels::KernelName(*reading));
  if (submission.has_tuning()) return BindFirstConfiguration(*reading, submission, request);
  ENCKE_ASSIGN(*request.mutable_call(), kernels::Bind(*reading, submission));
  return BindVariants(submission, readings, *reading, request);
}

absl::Status BindSteps(const v1::Submission& submission, const Readings& readings,
                       v1::Request& request) {
  if (!submission.kernel_hash().empty()) return Invalid("give a kernel or steps, not both");
  if (!submission.variants().empty()) return Invalid("a sequence cannot have variants");
  if (submission.has_tuning()) return Invalid("a sequence cannot be tuned");
  if (submission.steps_size() > kernels::kMaxSteps) {
    return Invalid("a sequence has at most ", kernels::kMaxSteps, " steps; use rounds for more");
  }
  std::vector<const v1::Reading*> by_step;
  std::vector<std::string> names;
  auto& hashes = *request.mutable_kernels();
  for (const v1::Step& step : submission.steps()) {
    ENCKE_ASSIGN(by_step.emplace_back(), ReadingOf(readings, step.kernel_hash()));
    if (std::ranges::count(hashes, step.kernel_hash()) > 0) continue;
    if (names.size() == kMaxKernelsInSequence) {
      return Invalid("a sequence has at most ", kMaxKernelsInSequence, " different kernels");
    }
    *hashes.Add() = step.kernel_hash();
    names.push_back(kernels::KernelName(*by_step.back()));
  }
  ENCKE_ASSIGN(*request.mutable_call(), kernels::BindSequence(by_step, submission));
  for (int i = 0; i < submission.steps_size(); ++i) {
    request.mutable_call()->mutable_steps(i)->set_kernel(
        std::ranges::find(hashes, submission.steps(i).kernel_hash()) - hashes.begin());
  }
  request.set_kernel(hashes.size() == 1 ? hashes[0] : Digest(absl::StrJoin(hashes, " ")));
  request.set_api(by_step[0]->program().api());
  request.set_kernel_name(absl::StrJoin(names, "+"));
  return absl::OkStatus();
}

absl::Status JoinBatch(const v1::Submission& submission, v1::Request& request) {
  if (submission.batch().empty()) {
    return submission.tags().empty() ? absl::OkStatus() : Invalid("only a job in a batch has tags");
  }
  ENCKE_TRY(CheckName("a batch's name", submission.batch()));
  if (!submission.detached()) return Invalid("a job in a batch must be detached");
  if (submission.tags_size() > kMaxTags) return Invalid("a job has at most ", kMaxTags, " tags");
  for (const v1::Field& tag : submission.tags()) {
    ENCKE_TRY(CheckName("a tag's name", tag.name()));
    if (std::ranges::count(submission.tags(), tag.name(), &v1::Field::name) > 1) {
      return Invalid("the tag ", tag.name(), " is given twice");
    }
    if (tag.value().kind_case() == v1::Value::KIND_NOT_SET || !std::isfinite(tag.value().real()) ||
        tag.value().text().size() > kMaxTagBytes) {
      return Invalid("the tag ", tag.name(), " must be a finite number, true, false, or text of ",
                     "up to ", FormatBytes(kMaxTagBytes));
    }
  }
  request.set_batch(submission.batch());
  *request.mutable_tags() = submission.tags();
  // So that the digest does not depend on their order.
  std::sort(request.mutable_tags()->begin(), request.mutable_tags()->end(),
            [](const v1::Field& a, const v1::Field& b) { return a.name() < b.name(); });
  return absl::OkStatus();
}

// Gives an id to each buffer that the job keeps.
absl::Status NameProducts(v1::Request& request) {
  const v1::Call& call = request.call();
  for (int i = 0; i < call.bindings_size(); ++i) {
    if (!call.bindings(i).kept()) continue;
    const int position = schema::FinalPosition(call, i);
    const v1::Binding& source = call.bindings(position);
    v1::Output& kept = *request.add_kept();
    kept.set_name(call.bindings(i).name());
    *kept.mutable_array() = schema::LayoutOf(source.buffer());
    std::string& id = *kept.mutable_array()->mutable_pooled();
    const auto existing = std::ranges::find(request.products(), static_cast<uint32_t>(position),
                                            &v1::Product::position);
    if (source.buffer().has_pooled() && !source.written()) {
      id = source.buffer().pooled();
    } else if (existing != request.products().end()) {
      id = existing->buffer();
    } else {
      id = absl::StrCat(request.id(), ":", kept.name());
      ENCKE_TRY(CheckName("a kept buffer's id", id));
      v1::Product& product = *request.add_products();
      product.set_position(position);
      product.set_buffer(id);
    }
  }
  return absl::OkStatus();
}

// Outputs that wait on a worker can be lost, and the job then runs again. A job that keeps buffers
// must not, since they would be from the first run. So its large outputs go to the broker's store.
void StageIfItKeepsBuffers(v1::Request& request) {
  if (request.staged() || request.products().empty() || ClientSendsInputs(request)) return;
  if (OutputBytesOf(request.call()).large == 0) return;
  request.set_staged(true);
  request.set_ends_with_client(true);
}

void AddProducts(const v1::Request& request, v1::Transaction& transaction) {
  for (const v1::Product& product : request.products()) {
    v1::Buffer buffer;
    buffer.set_id(product.buffer());
    buffer.set_user(request.user());
    *buffer.mutable_array() =
        schema::LayoutOf(request.call().bindings(product.position()).buffer());
    buffer.set_job(request.id());
    buffer.set_maker(request.id());
    buffer.set_held(true);
    buffer.set_holder(request.holder());
    buffer.set_durable(request.detached());
    buffer.set_created_unix_us(request.submitted_unix_us());
    schema::AddPut(transaction, schema::kBuffer, schema::JobKey(request.user(), buffer.id()),
                   buffer);
  }
}

// A job's record may expire while its buffers are still needed.
absl::Status CheckIdIsFree(const tuplespace::Space& space, const v1::Request& request) {
  if (request.products().empty()) return absl::OkStatus();
  const auto exists = [&](const v1::Product& product) {
    return space.Find(schema::kBuffer, schema::JobKey(request.user(), product.buffer())) != nullptr;
  };
  if (std::ranges::none_of(request.products(), exists) &&
      !space.Find(schema::kRecipe, schema::JobKey(request.user(), request.id()))) {
    return absl::OkStatus();
  }
  return absl::AlreadyExistsError(absl::StrCat("the pool still has buffers of an earlier job ",
                                               request.id(), "; choose another --id"));
}

}  // namespace

absl::Status CheckSelectors(absl::string_view flag,
                            const google::protobuf::RepeatedPtrField<std::string>& texts) {
  if (texts.size() > kMaxSelectors) {
    return Invalid(flag, " is given ", texts.size(), " times; the limit is ", kMaxSelectors);
  }
  for (const std::string& text : texts) ENCKE_TRY(Annotate(Selector::Parse(text).status(), flag));
  return absl::OkStatus();
}

absl::Status CheckTimeout(absl::string_view flag, double seconds) {
  if (seconds >= 0 && seconds <= kMaxTimeoutSeconds) return absl::OkStatus();
  return Invalid(flag, " must be between 0 and a year");
}

absl::StatusOr<v1::Request> MakeRequest(const v1::Submission& submission, const std::string& user,
                                        const Readings& readings, absl::Time now) {
  v1::Request request;
  request.set_id(submission.id().empty() ? RandomId() : submission.id());
  ENCKE_TRY(CheckName("a job's id", request.id()));
  ENCKE_TRY(CheckSelectors("--require", submission.require()));
  ENCKE_TRY(CheckSelectors("--prefer", submission.prefer()));
  ENCKE_TRY(CheckTimeout("--timeout", submission.timeout_seconds()));
  ENCKE_TRY(CheckTimeout("--device-timeout", submission.device_timeout_seconds()));
  request.set_user(user);
  request.set_detached(submission.detached());
  request.set_staged(submission.staged() || submission.detached());
  if (request.staged()) request.set_relay_reason(submission.relay_reason());
  if (request.relay_reason().size() > kMaxRelayReasonBytes) {
    return Invalid("relay_reason is longer than ", FormatBytes(kMaxRelayReasonBytes));
  }
  ENCKE_TRY((submission.steps().empty() ? BindKernel : BindSteps)(submission, readings, request));
  ENCKE_TRY(CheckBuffers(user, request.call(), request.staged()));
  ENCKE_TRY(NameProducts(request));
  ENCKE_TRY(JoinBatch(submission, request));
  if (!submission.holder().empty()) ENCKE_TRY(CheckName("the holder", submission.holder()));

  if (!submission.detached()) request.set_holder(HolderName(user, submission.holder()));
  request.set_ends_with_client(submission.ends_with_client());
  StageIfItKeepsBuffers(request);
  request.set_rdma_only(submission.rdma_only());
  request.set_no_port(submission.no_port());
  *request.mutable_require() = submission.require();
  *request.mutable_prefer() = submission.prefer();
  request.set_priority(submission.priority());
  request.set_timeout_seconds(submission.timeout_seconds() > 0 ? submission.timeout_seconds()
                                                               : kDefaultTimeoutSeconds);
  if (submission.has_device_timeout_seconds()) {
    request.set_device_timeout_seconds(submission.device_timeout_seconds());
  } else if (!submission.detached()) {
    request.set_device_timeout_seconds(kDefaultDeviceTimeoutSeconds);
  }
  request.set_submitted_unix_us(absl::ToUnixMicros(now));
  request.set_digest(DigestOf(request));
  return request;
}

absl::Status ReturnOutputsInline(v1::Request& request) {
  if (request.staged() || !request.products().empty()) return absl::OkStatus();
  auto& bindings = *request.mutable_call()->mutable_bindings();
  uint64_t bytes = request.call().ByteSizeLong();
  for (const v1::Binding& binding : bindings) {
    const v1::Array& array = binding.buffer();
    if (array.has_zeros() && !schema::IsBulk(array)) bytes += array.size_bytes();
  }
  const v1::Binding* left_out = nullptr;
  for (v1::Binding& binding : bindings) {
    const v1::Array& array = binding.buffer();
    if (!binding.written() || !array.has_zeros() || !schema::IsBulk(array)) continue;
    if (SaturatingAdd(bytes, array.size_bytes()) > kMaxCallBytes) {
      left_out = &binding;
      continue;
    }
    bytes += array.size_bytes();
    binding.mutable_buffer()->set_data(std::string(array.size_bytes(), '\0'));
    binding.set_returned(!request.tuning().trial_only());
  }
  if (left_out == nullptr || request.tuning().trial_only() ||
      std::ranges::any_of(bindings, &v1::Binding::returned)) {
    return absl::OkStatus();
  }
  return Invalid("the job would return nothing: `", left_out->name(), "` is ",
                 FormatBytes(left_out->buffer().size_bytes()), ", and with the inputs it does not ",
                 "fit in the ", FormatBytes(kMaxCallBytes), " that Submit carries; name it in ",
                 "`keep`, or use the encke command or a library");
}

std::string HolderName(const std::string& user, const std::string& holder) {
  return holder.empty() ? "" : trust::BufferPrefix(user) + holder;
}

absl::Status CheckRoom(const tuplespace::Space& space) {
  if (space.bytes() < space.capacity_bytes()) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "the broker holds ", FormatBytes(space.bytes()),
      " of tuples, which is its limit; let jobs finish or cancel some, and fetch finished ones "
      "with `encke wait --out` or free them with `encke forget`"));
}

bool NeedsItsClient(const v1::Request& request) {
  return !request.detached() &&
         (!request.staged() || request.ends_with_client() || !request.relay_reason().empty());
}

absl::StatusOr<SubmissionKind> ClassifySubmission(const tuplespace::Space& space,
                                                  const v1::Request& request) {
  const std::string key = schema::JobKey(request.user(), request.id());
  std::string digest;
  bool could_relay = false;
  bool has_kept_buffers = false;
  SubmissionKind same = SubmissionKind::kRepeated;
  if (const auto queued = space.Find(schema::kRequest, key)) {
    const auto earlier = schema::Body<v1::Request>(*queued);
    digest = earlier.digest();
    could_relay = !earlier.staged();
  } else if (const auto result = space.Find(schema::kResult, key)) {
    const auto job = schema::Body<v1::Job>(*result);
    digest = job.digest();
    could_relay = !job.staged() && job.state() == v1::Job::SUCCEEDED;
    has_kept_buffers = !request.products().empty();
    // A job that keeps buffers is not restarted, since its consumers may have failed already.
    if (!has_kept_buffers && job.state() == v1::Job::CANCELLED &&
        job.failure().message().ends_with(kClientWent)) {
      same = SubmissionKind::kAbandoned;
    }
  } else {
    ENCKE_TRY(CheckIdIsFree(space, request));
    return SubmissionKind::kNew;
  }
  if (request.relay_reason().empty()) {
    if (digest == request.digest()) return same;
  } else if (WithoutInputs(digest) == WithoutInputs(request.digest())) {
    if (could_relay && has_kept_buffers) {
      return absl::AbortedError(absl::StrCat(
          "the outputs of job ", request.id(), " are out of reach (", request.relay_reason(),
          "), and another run might not agree with the buffers that it keeps; submit it staged"));
    }
    return could_relay ? SubmissionKind::kRelayed : same;
  }
  return absl::AlreadyExistsError(absl::StrCat(
      "the id ", request.id(), " belongs to a job with other content; choose another --id"));
}

v1::Transaction Admit(const tuplespace::Space& space, v1::Request request, SubmissionKind kind,
                      uint64_t lease) {
  const std::string key = schema::JobKey(request.user(), request.id());
  v1::Transaction transaction;
  if (kind == SubmissionKind::kRepeated) {
    const auto queued = space.Find(schema::kRequest, key);
    if (!queued || queued->lease() == 0) return transaction;
    // A stored request is written again, which tells the scheduler that its client is back.
    if (queued->lease() == lease && !space.Inherited(*queued)) return transaction;
    request = schema::Body<v1::Request>(*queued);
  }
  if (kind == SubmissionKind::kRelayed || kind == SubmissionKind::kAbandoned) {
    schema::AddRemove(transaction, schema::kResult, key);
  }
  if (kind == SubmissionKind::kAbandoned) {
    for (size_t number = ReadDecisions(space, key).size(); number > 0; --number) {
      schema::AddRemove(transaction, schema::kDecision, schema::DecisionKey(key, number));
    }
  }
  if (kind == SubmissionKind::kNew) AddProducts(request, transaction);
  AddRequest(request, lease, transaction);
  return transaction;
}

v1::Transaction Readmit(const tuplespace::Space& space, v1::Request request, absl::Time now) {
  const std::string key = schema::JobKey(request.user(), request.id());
  v1::Transaction transaction = RemoveResult(space, *space.Find(schema::kResult, key));
  request.set_submitted_unix_us(absl::ToUnixMicros(now));
  AddProducts(request, transaction);
  AddRequest(request, /*lease=*/0, transaction);
  return transaction;
}

}  // namespace encke::broker
