#include "executor/cuda/backend.h"
#include "executor/cuda/devices.h"
#include "executor/serve.h"

int main(int argc, char** argv) {
  encke::executor::Main({.discover = encke::cuda::Discover, .open = encke::cuda::OpenBackend},
                        {argv, argv + argc});
}
