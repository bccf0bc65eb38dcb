# cmocka, and libnghttp2 as an oracle. A static preset has neither, and builds them from source.
if(NOT NANOBEE_PRESET)
  nanobee_find(cmocka cmocka cmocka.h libcmocka-dev)
  nanobee_find(nghttp2 nghttp2 nghttp2/nghttp2.h libnghttp2-dev)
  return()
endif()

set(sources "${NANOBEE_SYSROOT}/../../sources")
add_library(cmocka STATIC "${sources}/cmocka/src/cmocka.c")
target_include_directories(cmocka SYSTEM PUBLIC "${sources}/cmocka/include")
target_compile_definitions(cmocka PRIVATE HAVE_CLOCK_REALTIME HAVE_INTTYPES_H HAVE_SIGLONGJMP
  HAVE_SIGNAL_H HAVE_STRINGS_H HAVE_STRSIGNAL HAVE_STRUCT_TIMESPEC)

set(PACKAGE_VERSION_NUM 0) # the tests do not ask for it
configure_file("${sources}/nghttp2/lib/includes/nghttp2/nghttp2ver.h.in" include/nghttp2/nghttp2ver.h)
file(GLOB code "${sources}/nghttp2/lib/*.c")
add_library(nghttp2 STATIC ${code})
target_include_directories(nghttp2 SYSTEM PUBLIC "${sources}/nghttp2/lib/includes"
  "${CMAKE_CURRENT_BINARY_DIR}/include")
target_compile_definitions(nghttp2 PRIVATE HAVE_ARPA_INET_H)

foreach(name cmocka nghttp2)
  target_compile_options(${name} PRIVATE -w -O0)
  add_library(lib::${name} ALIAS ${name})
endforeach()
