# pip brings nanobind. In a checkout ./dev installs it, and without it there is no Python module.
set(tools ${PROJECT_SOURCE_DIR}/build/nanobind)
if(NOT SKBUILD)
  file(GLOB nanobind_ROOT ${tools}/lib/*/site-packages/nanobind/cmake)
  if(NOT nanobind_ROOT)
    return()
  endif()
  set(Python_EXECUTABLE ${tools}/bin/python)
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind 3.1 CONFIG REQUIRED)

# With a backend module, one build serves every Python from 3.10 on. Its name on PyPI becomes a
# macro, in which clang-tidy would take the usual hyphen for a subtraction.
nanobind_add_module(_core BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend
  NB_SUPPRESS_WARNINGS NOMINSIZE PROTECT_STACK
  native/calls.cc native/client.cc native/contexts.cc native/messages.cc native/module.cc
  native/requests.cc)
target_link_libraries(_core PRIVATE encke_client_user)
_encke_common(_core)
# A process may have other copies of gRPC, protobuf and Abseil, so only the entry point is exported.
target_link_options(_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
set(package ${PROJECT_BINARY_DIR}/python/encke)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} UNITY_BUILD ON
                      UNITY_BUILD_BATCH_SIZE 0 INSTALL_RPATH $ORIGIN/lib)
if(SKBUILD)
  return()
endif()

# Makes build/python a folder from which the package can be imported as it is in the checkout.
file(GLOB stale ${package}/*.py)
if(stale)
  file(REMOVE ${stale})
endif()
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/encke encke/*.py)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/encke/${module} ${package}/${module} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package}/bin SYMBOLIC)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/encke_launcher ${PROJECT_BINARY_DIR}/python/encke_launcher
     SYMBOLIC)
file(GLOB backend ${tools}/lib/*/site-packages/nanobind_backend)
file(CREATE_LINK ${backend} ${PROJECT_BINARY_DIR}/python/nanobind_backend SYMBOLIC)
add_custom_target(encke_python DEPENDS _core)
