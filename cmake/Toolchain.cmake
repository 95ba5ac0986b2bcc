# Language level, warnings, sanitizers and the tools that make builds quick.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Otherwise position-independent code may inline no function that another file could call.
add_compile_options(-fno-semantic-interposition -fno-plt)

find_program(CCACHE ccache)
if(CCACHE)
  # With paths relative to the build folder, the builds that pip makes reuse a checkout's objects.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_BINARY_DIR} ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
add_link_options(LINKER:--as-needed)

option(ENCKE_WERROR "Treat warnings as errors" OFF)
# GCC 12 reports -Wrestrict inside std::string's own operator+ (GCC bug 105329).
set(ENCKE_WARNINGS -Wall -Wextra -Wshadow -Wno-missing-field-initializers
    $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict> $<$<BOOL:${ENCKE_WERROR}>:-Werror>)

set(ENCKE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")
if(ENCKE_SANITIZE)
  add_compile_options(-fsanitize=${ENCKE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ENCKE_SANITIZE})
endif()
if(ENCKE_SANITIZE STREQUAL "thread")
  # Otherwise protobuf's headers add fields to its maps, which the installed library does not have.
  add_compile_options(-U__SANITIZE_THREAD__ -DENCKE_THREAD_SANITIZER -D_GLIBCXX_TSAN=1)
endif()
