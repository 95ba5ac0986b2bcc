#include "worker/buffers/job_buffers.h"

#include <algorithm>

#include "base/ids.h"
#include "base/status.h"
#include "proto/buffers.h"
#include "transport/checksum.h"
#include "trust/grants.h"
#include "worker/buffers/moves.h"

namespace encke::worker {
namespace {

// How long outputs wait for a client that is fetching nothing.
constexpr absl::Duration kOutputLifetime = absl::Seconds(60);

std::string NewName(const v1::Request& request) {
  return trust::BufferPrefix(request.user()) + RandomId();
}

}  // namespace

InputList InputsOf(const Task& task) {
  const v1::JobAssignment& assignment = task.job();
  const v1::Request& request = assignment.request();
  InputList list;
  int next_input = 0;
  for (int position = 0; position < request.call().bindings_size(); ++position) {
    const v1::Binding& binding = request.call().bindings(position);
    const v1::Array& array = binding.buffer();
    if (!schema::IsBulk(array) &&
        std::ranges::count(request.products(), static_cast<uint32_t>(position),
                           &v1::Product::position) == 0) {
      continue;
    }
    Input& input = list.inputs.emplace_back(Input{.label = binding.name(), .position = position});
    *input.locations.mutable_array() = array;
    if (array.has_pooled()) {
      input.origin = Input::Origin::kPool;
      if (next_input < assignment.inputs_size()) input.locations = assignment.inputs(next_input++);
      if (!binding.written()) input.cache_name = input.array().buffer();
    } else if (array.has_buffer()) {
      input.origin = request.staged() ? Input::Origin::kBroker : Input::Origin::kClient;
      input.cache_name =
          absl::StrCat(task.job_key, " ", position, " ", array.buffer(), " ", array.checksum());
    } else if (array.has_data()) {
      input.origin = Input::Origin::kMessage;
    }
  }
  if (list.inputs.empty()) return list;
  list.key = task.job_key;
  list.user = request.user();
  list.rdma_only = request.rdma_only();
  list.client_request.set_job(request.id());
  *list.client_request.mutable_attempt() = assignment.attempt();
  return list;
}

JobBuffers::JobBuffers(const TaskContext& context, Task& task, internal::Execute& message,
                       v1::Report& report)
    : context_(context),
      task_(task),
      message_(message),
      call_(*message.mutable_call()),
      report_(report) {
  InputList list = InputsOf(task);
  list.on_arrival = [this](v1::Arrival arrival) { *report_.add_arrivals() = std::move(arrival); };
  list.on_client_late = [this] { context_.assignments.SetAwaitsInputs(task_, true); };
  call_.Swap(task.job().mutable_request()->mutable_call());
  for (int position = 0; position < call_.bindings_size(); ++position) {
    v1::Binding& binding = *call_.mutable_bindings(position);
    if (binding.returned())
      outputs_.push_back({binding.name(), schema::FinalPosition(call_, position)});
    binding.clear_returned();
  }
  for (const Output& output : outputs_) call_.mutable_bindings(output.position)->set_returned(true);
  for (const v1::Product& product : request().products()) {
    call_.mutable_bindings(static_cast<int>(product.position()))->set_returned(true);
    product_names_.push_back(NewName(request()));
  }
  for (const Input& input : list.inputs) {
    v1::Array& array = ArrayAt(input.position);
    if (array.has_zeros()) message.add_zeroed(input.position);
    if (!array.has_buffer()) array.set_buffer("attached");
    AddResidence(input);
  }
  gatherer_.emplace(context, task, std::move(list));
}

void JobBuffers::AddResidence(const Input& input) {
  const auto& products = request().products();
  internal::Residence residence;
  residence.set_position(input.position);
  if (input.origin == Input::Origin::kPool) residence.set_before(input.array().buffer());
  const auto product = std::ranges::find(products, residence.position(), &v1::Product::position);
  if (product != products.end()) {
    residence.set_after(product_names_[product - products.begin()]);
  } else if (!call_.bindings(input.position).written()) {
    residence.set_after(residence.before());
  }
  if (residence.before().empty() && residence.after().empty()) return;
  *message_.add_residences() = std::move(residence);
}

bool JobBuffers::NeedsHostCopy(const Input& input) const {
  const v1::Binding& binding = call_.bindings(input.position);
  // The device's copy goes to one argument only.
  const auto buffer_of = [](const Input& each) { return each.array().buffer(); };
  return task_.job().has_trial() || (binding.returned() && !binding.written()) ||
         std::ranges::count(gatherer_->inputs(), buffer_of(input), buffer_of) > 1;
}

void JobBuffers::NoteOnDevice(const Input& input, bool only_there) {
  auto& residences = *message_.mutable_residences();
  const auto position = static_cast<uint32_t>(input.position);
  const auto found = std::ranges::find(residences, position, &internal::Residence::position);
  internal::Residence& residence = found != residences.end() ? *found : *residences.Add();
  residence.set_position(position);
  residence.set_before(input.array().buffer());
  residence.set_required(only_there);
}

bool JobBuffers::any_only_on_device() const {
  return std::ranges::any_of(message_.residences(), &internal::Residence::required);
}

std::optional<v1::Failure> JobBuffers::Gather(InputGatherer::Preload preload) {
  std::optional<v1::Failure> failure = gatherer_->Gather(std::move(preload));
  gatherer_->TakeTransients();
  return failure;
}

const std::shared_ptr<storage::Region>& JobBuffers::RegionAt(int position) {
  const std::vector<Input>& inputs = gatherer_->inputs();
  return gatherer_->region(std::ranges::find(inputs, position, &Input::position) - inputs.begin());
}

std::vector<int> JobBuffers::memory_files() {
  std::vector<int> files(gatherer_->inputs().size());
  for (size_t i = 0; i < files.size(); ++i) files[i] = gatherer_->region(i)->fd();
  return files;
}

std::map<int, std::shared_ptr<storage::Region>> JobBuffers::regions_by_position() const {
  std::map<int, std::shared_ptr<storage::Region>> regions;
  for (const Input& input : gatherer_->inputs())
    regions.emplace(input.position, gatherer_->region(regions.size()));
  return regions;
}

absl::Status JobBuffers::Deliver(internal::Done& done) {
  // Copy the inline results into the call's arrays, which become the outputs.
  int next_inline = 0;
  for (v1::Binding& binding : *call_.mutable_bindings()) {
    if (!binding.returned() || binding.buffer().has_buffer()) continue;
    if (next_inline == done.buffers_size()) return absl::InternalError("an output is missing");
    binding.mutable_buffer()->set_data(std::move(*done.mutable_buffers(next_inline++)));
  }
  ENCKE_TRY(CacheProducts());
  for (const Input& input : gatherer_->inputs()) {
    if (std::ranges::count(outputs_, input.position, &Output::position) == 0) continue;
    ENCKE_TRY(Annotate(DeliverOutput(input), "cannot store `", input.label, "` on the broker"));
  }
  for (const Output& wanted : outputs_) {
    v1::Output& output = *report_.add_outputs();
    output.set_name(wanted.name);
    *output.mutable_array() = ArrayAt(wanted.position);
  }
  return absl::OkStatus();
}

absl::Status JobBuffers::CacheProducts() {
  for (int i = 0; i < request().products_size(); ++i) {
    const v1::Product& product = request().products(i);
    const std::shared_ptr<storage::Region>& region = RegionAt(static_cast<int>(product.position()));
    v1::Array& kept = *report_.add_products();
    kept.set_buffer(product_names_[i]);
    kept.set_size_bytes(region->bytes().size());
    kept.set_checksum(transport::ChecksumOf(region->bytes()));
    context_.cache.Keep(kept.buffer(), region, kept.checksum());
    ENCKE_TRY(Annotate(
        context_.copies.PersistAndPublish(kept.buffer(), task_.job_key, request().detached()),
        "cannot keep ", product.buffer()));
    if (!request().detached() || !context_.session.mirrored()) continue;
    if (const std::optional<v1::Failure> failure = Export(context_, task_, kept.buffer())) {
      return absl::UnavailableError(
          absl::StrCat("cannot keep ", product.buffer(), ": ", failure->message()));
    }
  }
  return absl::OkStatus();
}

absl::Status JobBuffers::DeliverOutput(const Input& input) {
  v1::Array& array = ArrayAt(input.position);
  const std::shared_ptr<storage::Region>& region = RegionAt(input.position);
  if (!input.is_transient() && array.size_bytes() <= schema::kMaxInlineBytes) {
    array.set_data(region->bytes().data(), region->bytes().size());
    return absl::OkStatus();
  }
  if (!request().staged()) {
    array.set_buffer(NewName(request()));
    array.clear_checksum();
    context_.memory.Offer(array.buffer(), region, After(kOutputLifetime));
    // Keep the grants for the earlier outputs.
    v1::Endpoint here = context_.endpoint;
    *here.mutable_grants() = report_.outputs_at().grants();
    *report_.mutable_outputs_at() = trust::WithGrants(
        std::move(here), {{.buffer = array.buffer(), .get = true, .release = true}});
    return absl::OkStatus();
  }
  // An input that the kernel only read is in the store already.
  if (input.is_transient() && !call_.bindings(input.position).written()) return absl::OkStatus();
  const auto put = [&](transport::Peer& store) {
    array.set_buffer(NewName(request()));
    const auto checksum = store.Put(array.buffer(), region->registered());
    if (checksum.ok()) array.set_checksum(*checksum);
    return checksum.status();
  };
  return context_.WithBrokerStore(task_, put).status();
}

}  // namespace encke::worker
