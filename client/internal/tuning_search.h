// Client::Tune. The broker chooses each configuration, and the client sends a job to carry it.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>
#include <vector>

#include "client/client.h"
#include "client/internal/broker_connection.h"

namespace encke::client {

class TuningSearch {
 public:
  TuningSearch(Client& client, BrokerConnection& broker, std::string buffer_prefix, Request request,
               const TuneOptions& options)
      : client_(client),
        broker_(broker),
        buffer_prefix_(std::move(buffer_prefix)),
        request_(std::move(request)),
        options_(options) {}

  absl::StatusOr<std::vector<TuneResult>> Run();

 private:
  // The eligible devices, by their kind.
  absl::StatusOr<std::vector<TuneResult>> FindKinds();
  void SearchKind(TuneResult& kind, uint64_t done_before, uint64_t total_runs);
  // Each device has a thread, which takes runs until the kind has had them all.
  absl::Status SearchOn(const std::string& device);
  absl::Status FetchModel(TuneResult& kind);
  Request RequestFor(const std::string& device) const;

  Client& client_;
  BrokerConnection& broker_;
  const std::string buffer_prefix_;
  Request request_;
  const TuneOptions& options_;

  std::mutex mutex_;
  std::condition_variable changed_;
  bool cancelled_ = false;
  // These are for the kind that is being searched.
  uint64_t begun_ = 0;
  uint64_t done_ = 0;
  v1::PreparedTrial latest_;
};

}  // namespace encke::client
