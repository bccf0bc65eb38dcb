set(NANOBEE_PRESET x86_64)
set(NANOBEE_TRIPLE x86_64-linux-gnu)
include("${CMAKE_CURRENT_LIST_DIR}/musl.cmake")
