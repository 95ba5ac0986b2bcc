// Loops, servers and channels on the simulated network, in the place of those on gRPC.
#include "base/clock.h"
#include "rpc/blocking_channel.h"
#include "rpc/connection.h"
#include "tests/simulation/network.h"

namespace encke::rpc {

using simulation::Action;
using simulation::CallEnd;
using simulation::Network;
using simulation::world;

// As in the real loop, a turn runs events, timers and the hook, and only then sends messages.
class Reactor final : public simulation::Listener {
 public:
  void Receive(Action event) override {
    events_.push_back(std::move(event));
    WakeBy(Now());
  }

  void OnFlush(Action flush) override {
    flushes_.push_back(std::move(flush));
    WakeBy(Now());
  }

  void WakeBy(absl::Time when) {
    // A turn takes a little time, as a real one does.
    when = std::max(when, After(absl::Microseconds(10)));
    if (when >= next_turn_) return;
    next_turn_ = when;
    world().Schedule(process_, when, [this, when, weak = std::weak_ptr(alive_)] {
      if (!weak.expired() && when == next_turn_) Turn();
    });
  }

  std::function<absl::Time()> hook;
  std::map<std::pair<absl::Time, uint64_t>, std::shared_ptr<Action>> timers;
  uint64_t timers_set = 0;

 private:
  void Turn() {
    for (const Action& event : std::exchange(events_, {})) event();
    const std::pair last(Now(), timers_set);
    while (!timers.empty() && timers.begin()->first <= last) {
      (*timers.extract(timers.begin()).mapped())();
    }
    absl::Time next = hook ? hook() : absl::InfiniteFuture();
    for (const Action& flush : std::exchange(flushes_, {})) flush();
    if (!timers.empty()) next = std::min(next, timers.begin()->first.first);
    next_turn_ = absl::InfiniteFuture();
    WakeBy(events_.empty() ? next : Now());
  }

  simulation::Process& process_ = world().process();
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::vector<Action> events_;
  std::vector<Action> flushes_;
  absl::Time next_turn_ = absl::InfiniteFuture();
};

Loop::Loop() : reactor_(std::make_unique<Reactor>()) {}
Loop::~Loop() = default;

// The world runs every loop, from its construction to its destruction.
void Loop::Run() {}
void Loop::Stop() {}

void Loop::Post(std::function<void()> task) { reactor_->Receive(std::move(task)); }

void Loop::AfterEachTurn(std::function<absl::Time()> hook) {
  reactor_->hook = std::move(hook);
  reactor_->WakeBy(Now());
}

Timer::Timer(Loop& loop, std::function<void()> callback)
    : reactor_(*loop.reactor_), callback_(std::make_shared<Action>(std::move(callback))) {}

Timer::~Timer() { Set(absl::InfiniteFuture()); }

void Timer::Set(absl::Time when) {
  if (key_) reactor_.timers.erase(*key_);
  key_.reset();
  if (when == absl::InfiniteFuture()) return;
  reactor_.timers[key_.emplace(std::max(when, Now()), ++reactor_.timers_set)] = callback_;
  reactor_.WakeBy(when);
}

struct Connection::State {
  Reactor& reactor;
  std::string host;
  ChannelOptions options;
  std::vector<std::shared_ptr<CallEnd>> calls;
};

Connection::Connection(Loop& loop, const Address& address, const ChannelOptions& options)
    : state_(new State{*loop.reactor_, address.host, options}) {}

Connection::~Connection() {
  for (const std::shared_ptr<CallEnd>& call : state_->calls) call->Abandon();
}

std::shared_ptr<Stream> Connection::Open(const std::string& method, Stream::Handlers handlers,
                                         absl::Time deadline, const Claim* /*claim*/) {
  std::erase_if(state_->calls, std::mem_fn(&CallEnd::over));
  const std::shared_ptr<CallEnd> call = state_->calls.emplace_back(Network::Get().Call(
      state_->reactor, state_->host, method, state_->options, std::move(handlers)));
  if (deadline != absl::InfiniteFuture()) {
    world().Schedule(world().process(), deadline,
                     [call] { call->Abort(absl::DeadlineExceededError("")); });
  }
  return call;
}

class Server::Listener {
 public:
  std::string host;
};

Server::Server(std::shared_ptr<Listener> listener) : listener_(std::move(listener)) {}

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Loop& loop,
                                                      const std::vector<Address>& addresses,
                                                      Methods methods, const Tls* /*tls*/) {
  std::unique_ptr<Server> server(
      new Server(std::make_shared<Listener>(Listener{addresses[0].host})));
  Network::Get().Serve(addresses[0].host,
                       {&world().process(), loop.reactor_.get(), std::move(methods)});
  return server;
}

// No simulated process has a socket.
void Server::Adopt(const Fd& /*socket*/) { std::abort(); }

Server::~Server() { Network::Get().StopServing(listener_->host); }

struct BlockingChannel::State final : simulation::Listener {
  State(std::string its_host, ChannelOptions its_options)
      : host(std::move(its_host)), options(std::move(its_options)) {}
  ~State() override {
    for (const std::shared_ptr<CallEnd>& call : calls) call->Abandon();
  }

  void Receive(Action event) override { event(); }
  void OnFlush(Action flush) override { flush(); }

  std::shared_ptr<CallEnd> Begin(const std::string& method, const std::string& request,
                                 Stream::Handlers handlers) {
    std::erase_if(calls, std::mem_fn(&CallEnd::over));
    auto call =
        calls.emplace_back(Network::Get().Call(*this, host, method, options, std::move(handlers)));
    call->SendBytes(request);
    call->Finish(absl::OkStatus());
    return call;
  }

  const std::string host;
  const ChannelOptions options;
  std::vector<std::shared_ptr<CallEnd>> calls;
  bool interrupted = false;
};

BlockingChannel::BlockingChannel(const Address& address, const ChannelOptions& options)
    : state_(std::make_unique<State>(address.host, options)) {}

BlockingChannel::~BlockingChannel() = default;

absl::StatusOr<std::string> BlockingChannel::Call(const std::string& method, std::string request,
                                                  absl::Time deadline) {
  if (state_->interrupted) return absl::CancelledError("");
  Network& network = Network::Get();
  const std::optional<std::string> injected =
      network.injected_bug ? network.injected_bug(method, request) : std::nullopt;
  // Send a duplicate of the request, which may take effect much later.
  if (injected || network.Misbehaves()) state_->Begin(method, request, {});
  if (injected) return *injected;

  simulation::Fiber& fiber = *simulation::Fiber::Current();
  std::string reply;
  std::optional<absl::Status> outcome;
  const std::shared_ptr<CallEnd> call =
      state_->Begin(method, request,
                    {.on_message = [&](const std::string& bytes) { reply = bytes; },
                     .on_close =
                         [&](const absl::Status& status) {
                           outcome = status;
                           world().Schedule(fiber.process(), Now(), fiber.Waker());
                         }});
  fiber.Await([&] { return outcome || state_->interrupted; }, deadline);
  absl::Status status = outcome.value_or(absl::DeadlineExceededError(""));
  call->Abandon();
  if (!status.ok()) return status;
  return reply;
}

void BlockingChannel::Interrupt() { state_->interrupted = true; }

}  // namespace encke::rpc
