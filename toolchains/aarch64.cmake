set(NANOBEE_PRESET aarch64)
set(NANOBEE_TRIPLE aarch64-linux-gnu)
set(NANOBEE_CPU_FLAGS -march=armv8-a -mno-outline-atomics)
include("${CMAKE_CURRENT_LIST_DIR}/musl.cmake")
