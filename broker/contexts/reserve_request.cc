#include "broker/contexts/reserve_request.h"

#include <algorithm>

#include "base/ids.h"
#include "base/status.h"
#include "base/text.h"
#include "broker/contexts/context_record.h"
#include "kernels/binding.h"
#include "kernels/launch.h"
#include "predictors/record.h"
#include "proto/commands.h"
#include "proto/failure.h"

namespace encke::broker {
namespace {

constexpr uint64_t kMaxRequestBytes = 512 * kKiB;
constexpr int kMaxFailedDevices = 64;
constexpr int kMaxKernelNames = 16;
constexpr size_t kMaxTextBytes = 1024;
constexpr size_t kTicketHashBytes = 32;

absl::Status CheckKernels(const v1::ContextNeeds& needs, const Readings& readings) {
  if (needs.kernels_size() > schema::kMaxKernelsInContext) {
    return Invalid("a context has at most ", schema::kMaxKernelsInContext, " kernels");
  }
  const v1::Program* first = nullptr;
  for (const v1::ContextNeeds::KernelUse& use : needs.kernels()) {
    const v1::Reading* reading = readings(use.hash());
    if (reading == nullptr) {
      return absl::NotFoundError("the broker has no kernel with this hash; prepare it again");
    }
    const v1::Program& program = reading->program();
    if (first == nullptr) first = &program;
    if (program.api() != first->api() ||
        program.binary().content().checksum() != first->binary().content().checksum()) {
      return Invalid("a context's kernels are all OpenCL source, all CUDA source or all of one ",
                     "binary; use another context for ", kernels::KernelName(*reading));
    }
    v1::Call checked;
    ENCKE_TRY(kernels::BindLaunch(use.launch(), {}, program.api(), checked));
    if (!predictors::IsValidWorkload(use.workload())) return Invalid("a workload is not valid");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckReserveRequest(const v1::ReserveRequest& request, const Readings& readings) {
  if (request.ByteSizeLong() > kMaxRequestBytes || request.failed_size() > kMaxFailedDevices) {
    return Invalid("a request for a reservation has at most ", FormatBytes(kMaxRequestBytes),
                   " and ", kMaxFailedDevices, " failed devices");
  }
  ENCKE_TRY(CheckName("a context's id", request.id()));
  ENCKE_TRY(CheckName("the holder", request.holder()));
  if (!request.program().empty()) ENCKE_TRY(CheckName("the program", request.program()));
  if (request.epoch() == 0 || request.epoch() > UINT32_MAX ||
      request.ticket_hash().size() != kTicketHashBytes) {
    return Invalid("a reservation needs an epoch from 1, and the SHA-256 of its ticket");
  }
  ENCKE_TRY(CheckSelectors("--require", request.require()));
  ENCKE_TRY(CheckSelectors("--prefer", request.prefer()));
  ENCKE_TRY(CheckTimeout("--timeout", request.timeout_seconds()));
  return CheckKernels(request.needs(), readings);
}

bool IsNewer(const v1::ReserveRequest& request, const v1::Context& context) {
  if (context.state() == v1::Context::CANCELLED && !context.abandoned()) return false;
  const v1::ReserveRequest& stored = context.request();
  if (request.epoch() != stored.epoch()) return request.epoch() > stored.epoch();
  return IsOpen(context) && request.revision() > stored.revision();
}

v1::Context WithRequest(std::optional<v1::Context> context, const std::string& user,
                        v1::ReserveRequest request, const Readings& readings, absl::Time now) {
  if (!context) {
    context.emplace().set_id(request.id());
    context->set_user(user);
    context->set_for_jobs(request.for_jobs());
    context->set_opened_unix_us(absl::ToUnixMicros(now));
  }
  if (!IsReserved(*context)) context->set_state(v1::Context::WAITING);
  context->clear_failure();
  context->clear_abandoned();
  context->clear_closed_unix_us();
  context->set_moves(request.moves());
  context->set_recoveries(request.recoveries());
  for (const v1::ContextNeeds::KernelUse& use : request.needs().kernels()) {
    if (context->kernel_names_size() >= kMaxKernelNames) break;
    const std::string name =
        ValidUtf8(kernels::KernelName(*readings(use.hash())).substr(0, kMaxTextBytes));
    if (std::ranges::count(context->kernel_names(), name) == 0) context->add_kernel_names(name);
  }
  if (request.has_ended()) *request.mutable_ended() = Shortened(request.ended());
  *context->mutable_request() = std::move(request);
  return *std::move(context);
}

v1::Failure Shortened(const v1::Failure& failure) {
  return schema::MakeFailure(failure.kind(), ValidUtf8(failure.message().substr(0, kMaxTextBytes)));
}

}  // namespace encke::broker
