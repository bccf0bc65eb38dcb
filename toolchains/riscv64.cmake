set(NANOBEE_PRESET riscv64)
set(NANOBEE_TRIPLE riscv64-linux-gnu)
set(NANOBEE_CPU_FLAGS -march=rv64gc -mabi=lp64d)
include("${CMAKE_CURRENT_LIST_DIR}/musl.cmake")
