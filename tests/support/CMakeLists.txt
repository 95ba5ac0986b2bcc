encke_library(test_support SOURCES support.cc USES encke_base GTest::gmock GTest::gtest_main)
target_compile_definitions(encke_test_support PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
