# The preset for the build machine's own architecture.
cmake_host_system_information(RESULT processor QUERY OS_PLATFORM)
string(REGEX REPLACE "^armv.*" armv7 processor "${processor}")
include("${CMAKE_CURRENT_LIST_DIR}/${processor}.cmake")
