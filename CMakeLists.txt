cmake_minimum_required(VERSION 3.21)
project(nanobee VERSION 0.1.0 LANGUAGES C)

option(NANOBEE_SYMBOL_SERVER "Build nanobee-symbol-server too" OFF)
option(NANOBEE_TESTS "Build the unit tests" OFF)
option(NANOBEE_FUZZ "Build the fuzz targets in place of the agent (needs clang)" OFF)
option(NANOBEE_THREAD_SANITIZER "Build the agent and the unit tests under ThreadSanitizer" OFF)
option(NANOBEE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE MinSizeRel CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Assertions guard the memory plan, so they stay in every build.
add_compile_options(-UNDEBUG -Wall -Wextra -Wshadow -Wstrict-prototypes -Wformat=2
  $<$<BOOL:${NANOBEE_WERROR}>:-Werror> "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/="
  "-ffile-prefix-map=${PROJECT_BINARY_DIR}/=")
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 _TIME_BITS=64
  "NB_VERSION=\"${PROJECT_VERSION}\"")

if(NANOBEE_THREAD_SANITIZER)
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
endif()

include(GNUInstallDirs)
include(cmake/Board.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Generate.cmake)

add_subdirectory(core)
add_subdirectory(firmware/agent)
if(NANOBEE_SYMBOL_SERVER)
  add_subdirectory(firmware/symbol-server)
endif()
if(NANOBEE_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
if(NANOBEE_TESTS AND NOT NANOBEE_SAMPLES)
  add_subdirectory(tests/bench)
endif()
if(NANOBEE_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES docs/nanobee.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES docs/nanobee.bash DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions"
  RENAME nanobee)
if(NANOBEE_PRESET)
  include(cmake/Package.cmake)
endif()
