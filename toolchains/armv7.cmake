set(NANOBEE_PRESET armv7)
set(NANOBEE_TRIPLE arm-linux-gnueabihf)
set(NANOBEE_CPU_FLAGS -march=armv7-a+fp -mthumb) # VFPv3-D16, and no NEON
include("${CMAKE_CURRENT_LIST_DIR}/musl.cmake")
