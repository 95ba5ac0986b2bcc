#include "client/python/native/bindings.h"

// NOLINTNEXTLINE: the macro expands to code that is not ours.
NB_MODULE(_core, module) {
  // Objects that a program keeps until it ends are no fault.
  nanobind::set_leak_warnings(false);
  module.attr("version") = ENCKE_VERSION;
  encke::python::BindMessages(module);
  encke::python::BindRequests(module);
  encke::python::BindContexts(module);
  encke::python::BindClient(module);
}
