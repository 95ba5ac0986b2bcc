#include "worker/executor/serve.h"
#include "worker/opencl/backend.h"
#include "worker/opencl/devices.h"

int main(int argc, char** argv) {
  encke::executor::Main({.discover = encke::opencl::Discover, .open = encke::opencl::OpenBackend},
                        {argv, argv + argc});
}
