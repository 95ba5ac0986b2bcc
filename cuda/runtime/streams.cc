// Streams, events and waits.
#include "cuda/runtime/state.h"

using namespace encke::cudart;  // NOLINT(google-build-using-namespace): the API is global.

namespace {

CUevent_st& EventOf(cudaEvent_t event) {
  Require(State::Get().events.contains(event), cudaErrorInvalidResourceHandle);
  return *event;
}

// The program learns that the command has ended, and so may read what it wrote to the host.
void Await(const std::optional<encke::client::Event>& command) {
  State& state = State::Get();
  state.commands.context();
  if (command) state.commands.Check(command->Wait());
  if (state.host.awaits_device()) state.host.Synchronize();
}

void RequireEnded(const std::optional<encke::client::Event>& command) {
  State::Get().commands.context().Flush();
  Require(!command || command->done(), cudaErrorNotReady);
  Await(command);
}

}  // namespace

cudaError_t cudaDeviceSynchronize() { return cudaStreamSynchronize(nullptr); }

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return Api([&] {
    auto made = std::make_unique<CUstream_st>();
    State::Get().commands.pool();
    Store(stream, made.get());
    State::Get().streams[*stream] = std::move(made);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return cudaStreamCreate(stream);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned /*flags*/,
                                         int /*priority*/) {
  return cudaStreamCreate(stream);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return Api(
      [&] { Require(State::Get().streams.erase(stream) > 0, cudaErrorInvalidResourceHandle); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Api([&] {
    State::Get().CheckStream(stream);
    Await(State::Get().commands.latest());
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Api([&] {
    State::Get().CheckStream(stream);
    RequireEnded(State::Get().commands.latest());
  });
}

// The event's commands are already before any that the stream will get.
cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return Api([&] {
    State::Get().CheckStream(stream);
    EventOf(event);
  });
}

cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data,
                                  unsigned /*flags*/) {
  const cudaError_t status = cudaStreamSynchronize(stream);
  if (status == cudaErrorInvalidResourceHandle) return status;
  callback(stream, status, data);
  return cudaSuccess;
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function, void* data) {
  const cudaError_t status = cudaStreamSynchronize(stream);
  if (status == cudaSuccess) function(data);
  return status;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return Api([&] {
    auto made = std::make_unique<CUevent_st>(CUevent_st{(flags & cudaEventDisableTiming) == 0});
    State::Get().commands.pool();
    Store(event, made.get());
    State::Get().events[*event] = std::move(made);
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return Api(
      [&] { Require(State::Get().events.erase(event) > 0, cudaErrorInvalidResourceHandle); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return Api([&] {
    State& state = State::Get();
    state.CheckStream(stream);
    // Later commands then go in another batch, which is reported on its own.
    if (EventOf(event).is_timed) state.commands.context().Flush();
    event->mark = state.timeline.AddMark(state.commands.latest());
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Api([&] {
    if (EventOf(event).mark != nullptr) Await(event->mark->command);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Api([&] {
    if (EventOf(event).mark != nullptr) RequireEnded(event->mark->command);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return Api([&] {
    for (cudaEvent_t event : {start, end}) {
      Require(EventOf(event).is_timed && event->mark != nullptr, cudaErrorInvalidResourceHandle);
    }
    // Programs that forget to wait mostly work on a GPU, which answers sooner than a pool.
    for (cudaEvent_t event : {start, end}) Await(event->mark->command);
    State::Get().timeline.Advance();
    Store(milliseconds,
          static_cast<float>(absl::ToDoubleMilliseconds(end->mark->time - start->mark->time)));
  });
}
