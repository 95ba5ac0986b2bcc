// Runs saxpy.cl 10,000 times on arrays that stay on the device, on the pool that `encke up`
// started.
//
//   saxpy_context examples/saxpy.cl
#include <iostream>
#include <vector>

#include "base/status.h"
#include "client/client.h"

namespace {

using namespace encke::client;

absl::Status Accumulate(const std::string& path) {
  const std::vector<float> values = {1, 2, 3, 4};

  ENCKE_ASSIGN(Client pool, Client::Connect());
  ENCKE_ASSIGN(const Kernel saxpy, pool.Load({.path = path}));
  ENCKE_ASSIGN(Context context, pool.OpenContext());
  ENCKE_ASSIGN(const DeviceArray x, context.Upload(Array::View(values)));
  ENCKE_ASSIGN(const DeviceArray y, context.Zeros<float>({values.size()}));
  const Request launch =
      Request(saxpy).Global({values.size()}).Arg("a", 0.5).Arg("x", x).Arg("y", y);
  for (int i = 0; i < 10'000; ++i) ENCKE_TRY(context.Launch(launch).status());
  ENCKE_ASSIGN(const Array result, context.Read(y));
  ENCKE_ASSIGN(const std::span<const float> sums, result.As<float>());

  std::cout << context.statistics().device << " gave";
  for (const float sum : sums) std::cout << ' ' << sum;
  std::cout << '\n';
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Accumulate(argc > 1 ? argv[1] : "saxpy.cl");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
