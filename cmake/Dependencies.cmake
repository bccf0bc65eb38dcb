# The libraries and build tools. The same search serves a sysroot and the system's own packages.

# nanobee_find(NAME LIBRARY HEADER DEBIAN_PACKAGE) defines the target lib::NAME.
function(nanobee_find name library header package)
  find_library(${name}_LIBRARY ${library})
  find_path(${name}_INCLUDE_DIR ${header} PATH_SUFFIXES nanopb)
  if(NOT ${name}_LIBRARY OR NOT ${name}_INCLUDE_DIR)
    message(FATAL_ERROR "Cannot find lib${library} or ${header}; on Debian, install ${package}")
  endif()
  add_library(lib::${name} UNKNOWN IMPORTED GLOBAL)
  set_target_properties(lib::${name} PROPERTIES
    IMPORTED_LOCATION "${${name}_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${${name}_INCLUDE_DIR}")
endfunction()

nanobee_find(z z zlib.h zlib1g-dev)
nanobee_find(elf elf gelf.h libelf-dev)
nanobee_find(bpf bpf bpf/libbpf.h libbpf-dev)
nanobee_find(mbedcrypto mbedcrypto mbedtls/sha256.h libmbedtls-dev)
nanobee_find(nanopb protobuf-nanopb pb_encode.h libnanopb-dev)
if(WITH_DEMANGLING)
  nanobee_find(iberty iberty libiberty/demangle.h libiberty-dev)
endif()
if(NANOBEE_SYMBOL_SERVER)
  nanobee_find(zstd zstd zstd.h libzstd-dev)
  nanobee_find(dw dw elfutils/libdw.h libdw-dev)
  nanobee_find(lzma lzma lzma.h liblzma-dev)
  nanobee_find(jansson jansson jansson.h libjansson-dev)
  nanobee_find(microhttpd microhttpd microhttpd.h libmicrohttpd-dev)
endif()
target_link_libraries(lib::elf INTERFACE lib::z)
target_link_libraries(lib::bpf INTERFACE lib::elf)
find_package(Threads REQUIRED)

find_path(KERNEL_INCLUDE_DIR linux/bpf.h REQUIRED)
find_program(BPF_CLANG clang REQUIRED)
find_program(BPF_STRIP llvm-strip REQUIRED)
find_program(PROTOC protoc REQUIRED)
find_program(NANOPB_PLUGIN protoc-gen-nanopb REQUIRED)
