# What the presets share: Debian's gcc for NANOBEE_TRIPLE, with musl and the libraries that
# toolchains/deps builds in place of the ones that it came with.
get_filename_component(NANOBEE_SYSROOT
  "${CMAKE_CURRENT_LIST_DIR}/../build/deps/${NANOBEE_PRESET}/sysroot" ABSOLUTE)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${NANOBEE_PRESET})
set(CMAKE_C_COMPILER ${NANOBEE_TRIPLE}-gcc)
string(JOIN " " CMAKE_C_FLAGS_INIT ${NANOBEE_CPU_FLAGS}
  -nostdinc "-isystem \"${NANOBEE_SYSROOT}/include\"" "-iwithprefix include"
  -fno-pie -ffunction-sections -fdata-sections -fno-unwind-tables -fno-asynchronous-unwind-tables
  -fcallgraph-info=su) # for ./dev size
# musl applies RELRO only to dynamic programs, and on ARM the linker would pad the file for it.
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -no-pie -Wl,--gc-sections,-z,norelro -B \"${NANOBEE_SYSROOT}/lib\"")

# The machine's own libraries are built for glibc: never pick one up.
set(CMAKE_FIND_ROOT_PATH "${NANOBEE_SYSROOT}")
set(CMAKE_PREFIX_PATH /)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
