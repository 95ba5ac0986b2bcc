# What `cmake --install` lays out, and `cpack` makes into the packages encke and libencke-dev.
include(CMakePackageConfigHelpers)
set(root ${PROJECT_SOURCE_DIR})

# The programs find each other from their own paths, so these folders are fixed.
install(TARGETS encke DESTINATION bin COMPONENT runtime)
install(TARGETS encke-reader encke-executor-opencl encke-executor-cuda encke-fabric
        DESTINATION libexec/encke COMPONENT runtime)
install(TARGETS encke-opencl encke-opencl-core DESTINATION lib/encke COMPONENT runtime)
install(DIRECTORY ${root}/proto/encke/v1 DESTINATION share/encke/proto/encke COMPONENT runtime)
install(DIRECTORY ${root}/docs ${root}/examples ${root}/deploy DESTINATION share/doc/encke
        USE_SOURCE_PERMISSIONS COMPONENT runtime PATTERN __pycache__ EXCLUDE)
install(FILES ${root}/README.md ${root}/CHANGELOG.md DESTINATION share/doc/encke COMPONENT runtime)
install(FILES ${root}/deploy/systemd/encke-broker.service ${root}/deploy/systemd/encke-worker.service
        DESTINATION lib/systemd/system COMPONENT runtime)
install(FILES ${root}/deploy/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME encke.conf
        COMPONENT runtime)

add_custom_command(
  OUTPUT encke.1.gz encke.bash
  COMMAND encke manual man > encke.1
  COMMAND gzip -9nf encke.1
  COMMAND encke manual bash > encke.bash
  DEPENDS encke)
add_custom_target(encke_manuals ALL DEPENDS encke.1.gz encke.bash)
set(here ${CMAKE_CURRENT_BINARY_DIR})
install(FILES ${here}/encke.1.gz DESTINATION share/man/man1 COMPONENT runtime)
install(FILES ${here}/encke.bash DESTINATION share/bash-completion/completions RENAME encke
        COMPONENT runtime)

install(TARGETS encke_shared_client EXPORT Encke
        LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT dev)
foreach(header base/numpy_types.h base/status.h client/array.h client/buffer.h
               client/client.h client/context.h client/device_array.h client/job.h client/kernel.h
               client/npy.h client/request.h client/shared_array.h transport/extent.h)
  get_filename_component(folder ${header} DIRECTORY)
  install(FILES ${root}/${header} DESTINATION include/encke/${folder} COMPONENT dev)
endforeach()
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/encke/v1 DESTINATION include/encke/encke
        COMPONENT dev FILES_MATCHING PATTERN *.pb.h)
install(EXPORT Encke NAMESPACE Encke:: FILE EnckeTargets.cmake DESTINATION lib/cmake/Encke
        COMPONENT dev)
write_basic_package_version_file(EnckeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES EnckeConfig.cmake ${here}/EnckeConfigVersion.cmake DESTINATION lib/cmake/Encke
        COMPONENT dev)

add_custom_target(encke_installables DEPENDS encke_manuals encke-cudart encke-opencl encke-reader
                  encke-executor-opencl encke-executor-cuda encke-fabric)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Encke project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "runs OpenCL and CUDA kernels on a pool of devices")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME encke)
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SECTION science)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The broker, the worker, the command line, the OpenCL driver and the CUDA runtime.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_RECOMMENDS "pocl-opencl-icd | opencl-icd, ibverbs-providers")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_SUGGESTS "bash-completion, clang-19, etcd-server, libdapl2")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/postinst)
set(CPACK_DEBIAN_DEV_PACKAGE_NAME libencke-dev)
set(CPACK_DEBIAN_DEV_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_DEV_DESCRIPTION "The headers and the CMake package of the C++ client library.")
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "encke (= ${PROJECT_VERSION}), libabsl-dev, libprotobuf-dev")
if(PROJECT_IS_TOP_LEVEL)
  include(CPack)
endif()
