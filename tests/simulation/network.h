// Calls between simulated processes. As on TCP, each call's messages arrive in order or not at all.
#pragma once

#include <set>

#include "rpc/channel_options.h"
#include "rpc/server.h"
#include "tests/simulation/world.h"

namespace encke::simulation {

// Receives a process's network events: a loop, or a thread that waits for a reply.
class Listener {
 public:
  virtual ~Listener() = default;
  virtual void Receive(Action event) = 0;
  // Runs `flush` once the messages that are being sent now may leave the process.
  virtual void OnFlush(Action flush) = 0;
};

// One end of a call.
class CallEnd final : public rpc::Stream, public std::enable_shared_from_this<CallEnd> {
 public:
  CallEnd(Process& process, Listener* listener, absl::Duration keepalive_timeout, bool is_server)
      : process_(process),
        listener_(listener),
        keepalive_timeout_(keepalive_timeout),
        is_server_(is_server) {}

  void SendBytes(std::string serialized) override;
  void SendBatched(const google::protobuf::Message& message) override { Send(message); }
  void Finish(const absl::Status& status) override;
  void Abort(const absl::Status& status) override;
  size_t backlog_bytes() const override { return 0; }
  bool listening() const override { return !over() && !(is_server_ && finished_); }
  // Nothing has a reason to pause here: no backlog forms, and handlers take no time.
  void PauseReading() override { std::abort(); }
  void ResumeReading() override { std::abort(); }

  // Ends the call, and calls no handler again.
  void Abandon();
  bool over() const { return listener_ == nullptr; }

 private:
  friend class Network;
  struct Packet {
    enum class Kind { kOpen, kMessage, kHalfClose, kClose } kind;
    // A message, or the method.
    std::string bytes;
    absl::Status status;
  };

  void Queue(Packet packet);
  void Flush();
  void DeliverNext();
  void Handle(const Packet& packet);
  void Close(const absl::Status& status);

  Process& process_;
  Listener* listener_;
  const absl::Duration keepalive_timeout_;
  const bool is_server_;
  Handlers handlers_;
  std::shared_ptr<CallEnd> peer_;
  bool finished_ = false;
  std::vector<Packet> unsent_;
  // The packets that are in flight to this end.
  std::deque<Packet> incoming_;
  bool delivering_ = false;
  std::optional<absl::Time> silent_since_;
};

class Network {
 public:
  Network();
  ~Network();
  static Network& Get();

  struct Service {
    Process* process = nullptr;
    Listener* listener = nullptr;
    rpc::Methods methods;
  };
  void Serve(const std::string& host, Service service) { services_[host] = std::move(service); }
  void StopServing(const std::string& host);

  std::shared_ptr<CallEnd> Call(Listener& listener, const std::string& host,
                                const std::string& method, const rpc::ChannelOptions& options,
                                rpc::Stream::Handlers handlers);

  // Partitions two hosts. Packets between them are held, with no error, until Heal.
  void Cut(const std::string& a, const std::string& b) { cuts_.insert(std::minmax(a, b)); }
  void Heal(const std::string& a, const std::string& b);
  bool IsCut(const CallEnd& a, const CallEnd& b) const;
  // One packet in this many is delayed for seconds, and as many blocking calls are duplicated.
  void SetUnreliability(size_t one_in) { unreliability_ = one_in; }
  bool Misbehaves() const { return unreliability_ != 0 && world().OneIn(unreliability_); }
  absl::Duration Latency() const;

  // An injected bug sees each blocking call. It may change the request, or give a reply at once.
  using InjectedBug =
      std::function<std::optional<std::string>(const std::string& method, std::string&)>;
  InjectedBug injected_bug;

 private:
  friend class CallEnd;
  void Accept(CallEnd& end, const std::string& method);
  void CheckKeepalives();

  std::map<std::string, Service> services_;
  std::multiset<std::pair<std::string, std::string>> cuts_;
  size_t unreliability_ = 0;
  std::vector<std::shared_ptr<CallEnd>> ends_;
};

}  // namespace encke::simulation
