// The connection to a pool, its jobs, and the queue through which Python hears of their ends.
#include <condition_variable>

#include "absl/cleanup/cleanup.h"
#include "base/ids.h"
#include "client/internal/waiting.h"
#include "client/python/native/bindings.h"

namespace encke::python {
namespace {

using client::Client;
using client::Job;
using ClientHandle = Handle<Client>;
using JobHandle = Handle<Job>;
using BufferHandle = Handle<client::Buffer>;
using Words = std::vector<std::string>;

// Python copies the inputs of a job that it does not wait for.
constexpr uint64_t kMaxCopiedBytes = uint64_t{1} << 30;
constexpr absl::Duration kCancelWait = absl::Seconds(2);
constexpr size_t kMaxWarnings = 16;

// Thread-safe. It has at most one token for each job that Python watches.
class Notifier {
 public:
  void Post(uint64_t token) {
    const std::lock_guard lock(mutex_);
    tokens_.push_back(token);
    if (tokens_.size() == 1) changed_.notify_one();
  }

  void Warn(const std::string& reason) {
    const std::lock_guard lock(mutex_);
    if (warnings_.size() < kMaxWarnings) warnings_.push_back(reason);
    changed_.notify_one();
  }

  nb::tuple Take(double timeout_seconds) {
    std::vector<uint64_t> tokens;
    Words warnings;
    {
      const nb::gil_scoped_release released;
      std::unique_lock lock(mutex_);
      client::AwaitUntil(changed_, lock, After(absl::Seconds(timeout_seconds)),
                         [this] { return !tokens_.empty() || !warnings_.empty(); });
      tokens.swap(tokens_);
      warnings.swap(warnings_);
    }
    return nb::make_tuple(tokens, warnings);
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<uint64_t> tokens_;
  Words warnings_;
};
using NotifierHandle = Handle<std::shared_ptr<Notifier>>;

// The job's record, the outputs that have come to the client, and the buffers that it keeps.
nb::tuple OutcomeOf(absl::StatusOr<client::Result> ended) {
  client::Result result = Check(std::move(ended));
  nb::dict arrays;
  for (const auto& [name, array] : result.arrays) arrays[name.c_str()] = ToPython(array);
  nb::dict kept;
  for (const auto& [name, buffer] : result.kept)
    kept[name.c_str()] = nb::cast(BufferHandle(buffer));
  return nb::make_tuple(Message::Of(std::move(result.job)), arrays, kept);
}

// `start` takes a deadline, and fails with DEADLINE_EXCEEDED while the client has no room.
template <typename Start>
Job StartJob(const ClientHandle& handle, Start start) {
  const std::shared_ptr<Client> client = handle.Share();
  absl::StatusOr<Job> job;
  // Each try prepares the request anew, and returns as soon as there is room.
  const auto started = [&](absl::Time until) {
    return !absl::IsDeadlineExceeded((job = start(*client, until)).status());
  };
  while (!AwaitInSteps(started, /*timeout_seconds=*/0.05)) handle.Share();
  return Check(std::move(job));
}

Job SubmitJob(const ClientHandle& handle, const Handle<client::Request>& given,
              const NotifierHandle& notifier) {
  client::Request& request = *given;
  request.OnBlocked([to = *notifier](const std::string& reason) { to->Warn(reason); });
  return StartJob(handle,
                  [&](Client& client, absl::Time until) { return client.Submit(request, until); });
}

// The request may borrow Python's memory, since the Job ends before this returns.
nb::tuple RunJob(const ClientHandle& handle, const Handle<client::Request>& request,
                 const NotifierHandle& notifier) {
  const Job job = SubmitJob(handle, request, notifier);
  absl::StatusOr<client::Result> result;
  absl::Cleanup cancel = [&] {
    job.Cancel();
    const nb::gil_scoped_release released;
    job.Wait(After(kCancelWait)).IgnoreError();
  };
  AwaitInSteps([&](absl::Time until) { return (result = job.Wait(until)).ok() || job.done(); });
  std::move(cancel).Cancel();
  return OutcomeOf(result.ok() ? std::move(result) : job.Wait());
}

// Runs a transfer without the GIL. Ctrl-C, or closing the pool, stops it.
template <typename Move>
auto Transfer(const ClientHandle& handle, Move move) {
  const std::shared_ptr<Client> client = handle.Share();
  bool interrupted = false;
  absl::Time next_check = After(absl::Milliseconds(50));
  const auto go_on = [&, caller = std::this_thread::get_id()](uint64_t, uint64_t) {
    if (interrupted || std::this_thread::get_id() != caller || Now() < next_check)
      return !interrupted;
    next_check = After(absl::Milliseconds(50));
    const nb::gil_scoped_acquire acquired;
    interrupted = PyErr_CheckSignals() != 0;
    return !interrupted && !handle.closed();
  };
  std::optional<nb::gil_scoped_release> released(std::in_place);
  auto moved = move(*client, client::MoveOptions{.on_progress = go_on});
  released.reset();
  if (interrupted) throw nb::python_error();
  handle.Share();
  if (absl::IsAborted(moved.status())) Check(absl::DataLossError(moved.status().message()));
  return Check(std::move(moved));
}

// Makes a call to the broker, which gives up only after the client's own timeouts.
template <typename Call>
auto Ask(const ClientHandle& handle, Call call) {
  return OnOwnThread([client = handle.Share(), call = std::move(call)] { return call(*client); });
}

template <typename T>
std::vector<Message> MessagesOf(std::vector<T> items) {
  std::vector<Message> messages;
  messages.reserve(items.size());
  for (T& item : items) messages.push_back(Message::Of(std::move(item)));
  return messages;
}

void BindJobs(nb::module_& module, nb::class_<ClientHandle>& client) {
  nb::class_<NotifierHandle>(module, "Notifier")
      .def("__init__",
           [](NotifierHandle* self) { std::construct_at(self, std::make_shared<Notifier>()); })
      .def("post", [](const NotifierHandle& self, uint64_t token) { (*self)->Post(token); })
      .def("take", [](const NotifierHandle& self, double timeout_seconds) {
        return (*self)->Take(timeout_seconds);
      });
  nb::class_<JobHandle>(module, "Job")
      .def_prop_ro("id", [](const JobHandle& self) { return self->id(); })
      .def("done", [](const JobHandle& self) { return self->done(); })
      .def(
          "wait",
          [](const JobHandle& self, std::optional<double> timeout_seconds) {
            const Job& job = *self;
            const auto ended = [&](absl::Time until) { return job.Wait(until).ok() || job.done(); };
            return job.done() || AwaitInSteps(ended, timeout_seconds);
          },
          nb::arg("timeout").none())
      .def("outcome",
           [](const JobHandle& self) { return OutcomeOf(self->Wait(absl::InfinitePast())); })
      .def("kept", [](const JobHandle& self,
                      const std::string& name) { return BufferHandle(Check(self->Kept(name))); })
      .def("cancel", [](const JobHandle& self) { self->Cancel(); })
      .def("notify", [](const JobHandle& self, const NotifierHandle& notifier, uint64_t token) {
        self->OnDone([to = *notifier, token] { to->Post(token); });
      });
  client.def("run", RunJob)
      .def("submit",
           [](const ClientHandle& self, const Handle<client::Request>& request,
              const NotifierHandle& notifier) {
             return JobHandle(SubmitJob(self, request, notifier));
           })
      .def("peek", [](const ClientHandle& self, const std::string& id) {
        return JobHandle(
            StartJob(self, [&](Client& pool, absl::Time until) { return pool.Peek(id, until); }));
      });
}

void BindData(nb::class_<ClientHandle>& client) {
  client
      .def(
          "load",
          [](const ClientHandle& self, std::filesystem::path path, std::optional<std::string> text,
             std::string name, const std::string& api, Words defines,
             std::vector<std::filesystem::path> include_dirs, Words build_options,
             std::filesystem::path binary, std::string board,
             std::vector<std::pair<std::string, Words>> tune, Words tune_if,
             std::optional<double> tune_tolerance) {
            client::KernelOptions options{.path = std::move(path),
                                          .text = std::move(text),
                                          .name = std::move(name),
                                          .defines = std::move(defines),
                                          .include_dirs = std::move(include_dirs),
                                          .build_options = std::move(build_options),
                                          .binary = std::move(binary),
                                          .board = std::move(board),
                                          .tune = std::move(tune),
                                          .tune_if = std::move(tune_if),
                                          .tune_tolerance = tune_tolerance};
            v1::Api_Parse(api, &options.api);
            return Ask(self, [options](Client& pool) { return pool.Load(options); });
          },
          nb::arg("path"), nb::arg("text").none(), nb::arg("name"), nb::arg("api"),
          nb::arg("defines"), nb::arg("include_dirs"), nb::arg("build_options"), nb::arg("binary"),
          nb::arg("board"), nb::arg("tune"), nb::arg("tune_if"), nb::arg("tune_tolerance").none())
      .def("put",
           [](const ClientHandle& self, const InBytes& bytes, std::string dtype,
              client::Shape shape, const std::string& worker) {
             const client::Array array =
                 ArrayOf(bytes, {std::move(dtype), std::move(shape)}, /*copy=*/false);
             return BufferHandle(Transfer(self, [&](Client& pool, const client::MoveOptions& move) {
               return pool.Put(array, {.worker = worker, .move = move});
             }));
           })
      .def(
          "get",
          [](const ClientHandle& self, const BufferHandle& handle, std::optional<uint64_t> offset,
             uint64_t size_bytes) {
            const auto buffer = handle.Share();
            const auto range =
                offset ? std::optional(client::ByteRange{*offset, size_bytes}) : std::nullopt;
            return ToPython(Transfer(self, [&](Client& pool, const client::MoveOptions& move) {
              return pool.Get(*buffer, range, move);
            }));
          },
          nb::arg("buffer"), nb::arg("offset").none(), nb::arg("size_bytes"))
      .def(
          "open_context",
          [](const ClientHandle& self, Words require, Words prefer, bool no_port,
             std::optional<double> timeout_seconds, std::optional<double> device_timeout_seconds) {
            client::ContextOptions options{.require = std::move(require),
                                           .prefer = std::move(prefer),
                                           .no_port = no_port,
                                           .print_to_events = true};
            if (timeout_seconds) options.timeout = absl::Seconds(*timeout_seconds);
            if (device_timeout_seconds) {
              options.device_timeout = options.recovery_timeout =
                  absl::Seconds(*device_timeout_seconds);
            }
            return Handle(Check(self->OpenContext(std::move(options))));
          },
          nb::arg("require"), nb::arg("prefer"), nb::arg("no_port"), nb::arg("timeout").none(),
          nb::arg("device_timeout").none());
}

void BindJobQueries(nb::class_<ClientHandle>& client) {
  client
      .def("dry_run",
           [](const ClientHandle& self, const Handle<client::Request>& request) {
             return Message::Of(
                 Ask(self, [job = *request](Client& pool) { return pool.DryRun(job); }));
           })
      .def("tune",
           [](const ClientHandle& self, const Handle<client::Request>& request, uint64_t runs) {
             const auto search = [&](Client& pool, const client::MoveOptions& move) {
               return pool.Tune(*request, {runs, move.on_progress});
             };
             std::vector<std::tuple<Words, std::string, Message>> kinds;
             for (client::TuneResult& kind : Transfer(self, search)) {
               kinds.emplace_back(kind.devices, kind.status.message(),
                                  Message::Of(std::move(kind.model)));
             }
             return kinds;
           })
      .def("complete_id",
           [](const ClientHandle& self, const std::string& id) {
             return IsRandomId(id) ? id
                                   : Ask(self, [id](Client& pool) { return pool.CompleteId(id); });
           })
      .def("explain",
           [](const ClientHandle& self, const std::string& id) {
             return Message::Of(Ask(self, [id](Client& pool) { return pool.Explain(id); }));
           })
      .def("forget",
           [](const ClientHandle& self, const Words& ids) {
             Ask(self, [ids](Client& pool) { return pool.Forget(ids); });
           })
      .def("mark_fetched",
           [](const ClientHandle& self, const std::string& json) {
             Ask(self, [receipts = FromJson<v1::Receipts>(json)](Client& pool) {
               return pool.MarkFetched(receipts);
             });
           })
      .def("list_jobs",
           [](const ClientHandle& self, const std::string& json) {
             const auto request = FromJson<v1::ListJobsRequest>(json);
             return Message::Of(
                 Ask(self, [request](Client& pool) { return pool.ListJobs(request); }));
           })
      .def("list_batches",
           [](const ClientHandle& self) {
             return MessagesOf(Ask(self, [](Client& pool) { return pool.ListBatches(); }));
           })
      .def("get_batch",
           [](const ClientHandle& self, const std::string& name) {
             return Message::Of(Ask(self, [name](Client& pool) { return pool.GetBatch(name); }));
           })
      .def("read_batch",
           [](const ClientHandle& self, const std::string& name, const std::string& token) {
             client::BatchPage page =
                 Ask(self, [name, token](Client& pool) { return pool.ReadBatch(name, token); });
             return nb::make_tuple(Message::Of(page.counts), MessagesOf(std::move(page.jobs)),
                                   page.token, page.caught_up);
           })
      .def("change_batch", [](const ClientHandle& self, const std::string& name,
                              const std::string& action_name) {
        v1::ChangeBatchRequest::Action action{};
        v1::ChangeBatchRequest::Action_Parse(action_name, &action);
        return Ask(self, [name, action](Client& pool) { return pool.ChangeBatch(name, action); });
      });
}

void BindPoolQueries(nb::class_<ClientHandle>& client) {
  client
      .def("list_devices",
           [](const ClientHandle& self) {
             return MessagesOf(Ask(self, [](Client& pool) { return pool.ListDevices(); }));
           })
      .def("lease",
           [](const ClientHandle& self, const std::string& json) {
             return Ask(self, [request = FromJson<v1::LeaseRequest>(json)](
                                  Client& pool) { return pool.Lease(request); })
                 .lease();
           })
      // Ctrl-C does not end this call, or a tuple could be taken with nobody to receive it.
      .def("transact", [](const ClientHandle& self, const std::string& json) {
        const auto transaction = FromJson<v1::Transaction>(json);
        const std::shared_ptr<Client> pool = self.Share();
        std::optional<nb::gil_scoped_release> released(std::in_place);
        absl::StatusOr<v1::TransactionReply> reply = pool->Transact(transaction);
        released.reset();
        return Message::Of(Check(std::move(reply)));
      });
}

ClientHandle Connect(std::string brokers, std::string token, std::string as_user, bool insecure,
                     bool tcp_only, bool no_rdma, double reconnect_seconds) {
  if (IsForked()) Check(ForkedError());
  WatchForFork();
  const client::Options options{.brokers = std::move(brokers),
                                .insecure = insecure,
                                .tcp_only = tcp_only,
                                .token = std::move(token),
                                .as_user = std::move(as_user),
                                .no_rdma = no_rdma,
                                .reconnect_timeout = absl::Seconds(reconnect_seconds),
                                .max_input_bytes = kMaxCopiedBytes};
  return ClientHandle(OnOwnThread([options] { return Client::Connect(options); }));
}

}  // namespace

void BindClient(nb::module_& module) {
  nb::class_<ClientHandle> client(module, "Client");
  client.def("close", &ClientHandle::Close).def("check", [](const ClientHandle& self) {
    self.Share();
  });
  BindJobs(module, client);
  BindData(client);
  BindJobQueries(client);
  BindPoolQueries(client);
  module.def("connect", Connect);
  module.def("is_forked", IsForked);
}

}  // namespace encke::python
