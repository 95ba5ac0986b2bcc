#include "worker/cuda/backend.h"
#include "worker/cuda/devices.h"
#include "worker/executor/serve.h"

int main(int argc, char** argv) {
  encke::executor::Main({.discover = encke::cuda::Discover, .open = encke::cuda::OpenBackend},
                        {argv, argv + argc});
}
