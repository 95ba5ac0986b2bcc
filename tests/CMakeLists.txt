find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(support)
add_subdirectory(base)
add_subdirectory(kernels)
add_subdirectory(worker/executor)
