file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
file(GLOB target_sources CONFIGURE_DEPENDS fuzz_*.c)
add_compile_definitions(FUZZ_DIR="${CMAKE_CURRENT_SOURCE_DIR}")
add_compile_options(-Wall -Wextra -Wshadow -Wno-unused-parameter)
link_libraries(libdaemon)

# Without libFuzzer they are not built, but the linter needs their compile commands.
if(NOT TRACED_FUZZ)
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${support_sources} ${target_sources})
  return()
endif()

# A few bytes may ask for ten million samples, which here would look like a hang.
target_compile_definitions(libtraced PRIVATE SOURCE_MAP_CHUNK_BYTES=64 MAX_COUNTED_HITS=1000 SAMPLE_SPANS_MAX_BYTES=1000 MAX_REPEATS=1000 MAX_REPEATED_COUNTS=200)

add_library(fuzz_support OBJECT ${support_sources})

add_custom_target(fuzzers)
foreach(source ${target_sources})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE fuzz_support)
  # See support/confinement.c.
  target_link_options(${name} PRIVATE -fsanitize=fuzzer
    LINKER:--wrap=getaddrinfo,--wrap=freeaddrinfo,--wrap=realpath,--wrap=fsync,--wrap=fdatasync)
  add_dependencies(fuzzers ${name})
endforeach()
