// Runs saxpy.cl through the C++ library, on the pool that `encke up` started.
//
//   saxpy_client examples/saxpy.cl
#include <iostream>
#include <vector>

#include "base/status.h"
#include "client/client.h"

namespace {

using encke::client::Array;
using encke::client::Client;
using encke::client::Kernel;
using encke::client::Request;
using encke::client::Result;

absl::Status RunSaxpy(const std::string& path) {
  const std::vector<float> x = {1, 2, 3, 4};
  const std::vector<float> y = {10, 20, 30, 40};

  ENCKE_ASSIGN(Client pool, Client::Connect());
  ENCKE_ASSIGN(const Kernel saxpy, pool.Load({.path = path}));
  Request request(saxpy);
  request.Global({x.size()}).Arg("a", 2.5).Arg("x", Array::View(x)).Arg("y", Array::View(y));
  ENCKE_ASSIGN(const Result result, pool.Run(request));
  ENCKE_ASSIGN(const std::span<const float> sums, result.Get<float>("y"));

  std::cout << result.job.device() << " gave";
  for (const float sum : sums) std::cout << ' ' << sum;
  std::cout << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = RunSaxpy(argc > 1 ? argv[1] : "saxpy.cl");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
