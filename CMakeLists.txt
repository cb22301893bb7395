cmake_minimum_required(VERSION 3.18)
project(traced VERSION 0.1.0 LANGUAGES C)

option(TRACED_TESTS "Build the unit tests" OFF)
option(TRACED_BENCH "Build the benchmarks' helper programs" OFF)
option(TRACED_FUZZ "Build the fuzzers, with clang" OFF)
option(TRACED_WERROR "Treat warnings in the product's source as errors" OFF)
set(TRACED_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(TRACED_SANITIZE_LEVEL -Og CACHE STRING "The optimisation of a build with sanitizers")

if(NOT CMAKE_BUILD_TYPE AND NOT TRACED_SANITIZE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_FLAGS_RELEASE "-O2 -g")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options("-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
if(TRACED_SANITIZE)
  # -g1 is enough for reports with line numbers, and compiles a fifth faster than -g.
  add_compile_options(${TRACED_SANITIZE_LEVEL} -g1 -fno-omit-frame-pointer -fsanitize=${TRACED_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${TRACED_SANITIZE})
endif()

if(TRACED_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

set(warnings -Wall -Wextra -Wconversion -Wshadow $<$<BOOL:${TRACED_WERROR}>:-Werror>)

find_package(PkgConfig REQUIRED)
pkg_check_modules(LIB_DEPS REQUIRED IMPORTED_TARGET libelf libisal liblz4 libpcre2-8 libprotobuf-c libxxhash libzstd zlib)
pkg_check_modules(DAEMON_DEPS REQUIRED IMPORTED_TARGET json-c libuv)
# These are loaded on first use, by the names that the linker would have recorded.
foreach(library libcurl libmicrohttpd libnats libnghttp2 libsystemd)
  pkg_check_modules(${library} REQUIRED ${library})
  list(APPEND loaded_include_dirs ${${library}_INCLUDE_DIRS})

  execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${${library}_LINK_LIBRARIES} OUTPUT_VARIABLE headers)
  string(REGEX MATCH "${library}\\.so\\.[0-9.]+" ${library}_soname "${headers}")
  string(TOUPPER ${library} macro)
  add_compile_definitions(${macro}="${${library}_soname}")
endforeach()
find_program(PROTOC_C protoc-c REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/perfetto.pb-c.c ${generated}/perfetto.pb-c.h
  COMMAND ${PROTOC_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR}/proto perfetto.proto
  DEPENDS proto/perfetto.proto)

file(GLOB_RECURSE lib_sources CONFIGURE_DEPENDS lib/*.c)
add_library(libtraced STATIC ${lib_sources} ${generated}/perfetto.pb-c.c)
set_target_properties(libtraced PROPERTIES PREFIX "")
target_include_directories(libtraced PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(libtraced SYSTEM PUBLIC ${generated})
target_compile_options(libtraced PRIVATE ${warnings})
target_link_libraries(libtraced PUBLIC PkgConfig::LIB_DEPS iberty m)

# `traced record` writes these out as two packages, so the executable needs no file beside it.
file(GLOB_RECURSE embedded_paths CONFIGURE_DEPENDS clients/node/*js clients/node/*.json daemon/record/*.cjs)
string(REPLACE "${PROJECT_SOURCE_DIR}/clients/node/" traced-client/ embedded_names "${embedded_paths}")
string(REPLACE "${PROJECT_SOURCE_DIR}/daemon/record/" traced-record/ embedded_names "${embedded_names}")
add_custom_command(
  OUTPUT ${generated}/embedded_files.c
  COMMAND ${CMAKE_COMMAND} -Doutput=${generated}/embedded_files.c "-Dnames=${embedded_names}"
          "-Dpaths=${embedded_paths}" -P ${PROJECT_SOURCE_DIR}/daemon/record/embed.cmake
  DEPENDS daemon/record/embed.cmake ${embedded_paths}
  VERBATIM)

# Everything but main(), so that the unit tests and the fuzzers can link it too.
file(GLOB_RECURSE daemon_sources CONFIGURE_DEPENDS daemon/*.c)
list(REMOVE_ITEM daemon_sources ${PROJECT_SOURCE_DIR}/daemon/main.c)
add_library(libdaemon STATIC ${daemon_sources} ${generated}/embedded_files.c)
set_target_properties(libdaemon PROPERTIES PREFIX "")
target_compile_definitions(libdaemon PUBLIC TRACED_VERSION="${PROJECT_VERSION}")
target_include_directories(libdaemon SYSTEM PUBLIC ${loaded_include_dirs})
target_compile_options(libdaemon PRIVATE ${warnings})
target_link_libraries(libdaemon PUBLIC libtraced PkgConfig::DAEMON_DEPS)

add_executable(traced daemon/main.c)
target_compile_options(traced PRIVATE ${warnings})
target_link_libraries(traced PRIVATE libdaemon)

# The stages are small functions in separate files, and an event passes through all of them.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT TRACED_TESTS AND NOT CMAKE_CROSSCOMPILING)
  set_target_properties(libtraced libdaemon traced PROPERTIES INTERPROCEDURAL_OPTIMIZATION ON)
endif()

add_subdirectory(packaging)
if(TRACED_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
if(TRACED_FUZZ OR TRACED_TESTS)
  add_subdirectory(tests/fuzz)
endif()
if(TRACED_BENCH)
  add_subdirectory(tests/bench)
endif()
