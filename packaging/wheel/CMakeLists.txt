# What pip installs in the package's folder. The programs find each other from their own paths.
set(helpers encke-reader encke-executor-opencl encke-executor-cuda encke-fabric)
install(TARGETS _core DESTINATION . COMPONENT runtime)
install(TARGETS encke DESTINATION bin COMPONENT runtime)
install(TARGETS ${helpers} DESTINATION libexec/encke COMPONENT runtime)
install(TARGETS encke_shared_client DESTINATION lib COMPONENT runtime)
install(TARGETS encke-opencl encke-opencl-core DESTINATION lib/encke COMPONENT runtime)
add_custom_target(encke_wheel_contents DEPENDS _core encke encke-cudart encke-opencl ${helpers})
