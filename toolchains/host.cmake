# The build machine's own architecture, against musl and the libraries that toolchains/deps builds.
get_filename_component(NANOBEE_SYSROOT "${CMAKE_CURRENT_LIST_DIR}/../build/deps/host/sysroot" ABSOLUTE)

set(CMAKE_C_COMPILER musl-gcc)
set(CMAKE_C_FLAGS_INIT "-fno-pie -ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static -no-pie -Wl,--gc-sections")

# The machine's own libraries are built for glibc: never pick one up.
set(CMAKE_FIND_ROOT_PATH "${NANOBEE_SYSROOT}")
set(CMAKE_PREFIX_PATH /)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
