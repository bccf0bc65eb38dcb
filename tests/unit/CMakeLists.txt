set(NANOBEE_SAMPLES "" CACHE PATH "The tests/unit folder of another build, whose sample files to read")
set(NANOBEE_TEST_PATTERN "*/*" CACHE STRING "The unit tests to build, as a list of globs")

include(libraries.cmake)
if(NANOBEE_SAMPLES)
  set(samples "${NANOBEE_SAMPLES}")
  add_custom_target(samples)
else()
  set(samples "${CMAKE_CURRENT_BINARY_DIR}")
  include(samples.cmake)
endif()

list(TRANSFORM NANOBEE_TEST_PATTERN APPEND _test.c OUTPUT_VARIABLE globs)
file(GLOB tests CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" ${globs})
if(CMAKE_CROSSCOMPILING_EMULATOR)
  list(REMOVE_ITEM tests
    unwind/unwind_test.c # it unwinds its own stack, which must be that of x86-64 and glibc
    net/socket_test.c)   # qemu-user passes on only four bytes of TCP_INFO
endif()

# agent/rig.h stands in for the kernel and the clock, through the linker's --wrap.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS agent/rig.h)
file(STRINGS agent/rig.h wraps REGEX "^FAKE")
list(TRANSFORM wraps REPLACE "^FAKE[^,]*, ([a-z_]+),.*" "-Wl,--wrap=\\1")

foreach(test IN LISTS tests)
  string(REGEX REPLACE "(.*)/(.*)_test.c" "\\1_\\2" name "${test}")
  add_executable(${name} "${test}")
  if(NOT name STREQUAL os_thread) # it tests the call that this file replaces
    target_sources(${name} PRIVATE sanitizer_stacks.c)
  endif()
  target_include_directories(${name} PRIVATE .)
  target_compile_definitions(${name} PRIVATE "SAMPLES=\"${samples}/\"")
  target_link_libraries(${name} PRIVATE nb_commands lib::cmocka lib::nghttp2)
  add_dependencies(${name} samples)
  add_test(NAME ${name} COMMAND ${name})
  file(STRINGS "${test}" uses_rig REGEX "agent/rig.h")
  if(uses_rig)
    target_link_options(${name} PRIVATE ${wraps})
  endif()
endforeach()

# The whole agent, for the end-to-end test that runs it under ThreadSanitizer.
if(NANOBEE_THREAD_SANITIZER)
  add_executable(nanobee "${PROJECT_SOURCE_DIR}/firmware/agent/main.c" sanitizer_stacks.c
    sanitizer_heaps.c)
  target_link_libraries(nanobee PRIVATE nb_commands)
endif()
