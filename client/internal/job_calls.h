// Blocking calls to the broker about kernels and jobs, outside the Run stream.
#pragma once

#include "base/ids.h"
#include "client/internal/store_access.h"

namespace encke::client {

// Repeats Prepare until the broker has the binary and every header that it asks for.
absl::StatusOr<Kernel> LoadKernel(BrokerConnection& connection, StoreAccess& store,
                                  KernelOptions options);
absl::StatusOr<std::vector<std::string>> ForgetJobs(BrokerConnection& connection,
                                                    const std::vector<std::string>& ids);
absl::StatusOr<std::vector<v1::Job>> ListAllJobs(BrokerConnection& connection);

template <typename Reply>
absl::StatusOr<Reply> InvokeForJob(BrokerConnection& connection, const char* method,
                                   const std::string& id) {
  ENCKE_TRY(CheckName("the job id", id));
  v1::JobName name;
  name.set_id(id);
  return connection.Invoke<Reply>({method}, std::move(name));
}

// As Client::CompleteId.
absl::StatusOr<std::string> CompleteJobOrContextId(BrokerConnection& connection,
                                                   const std::string& typed);

}  // namespace encke::client
