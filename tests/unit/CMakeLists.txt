nanobee_find(cmocka cmocka cmocka.h libcmocka-dev)
nanobee_find(nghttp2 nghttp2 nghttp2/nghttp2.h libnghttp2-dev)

# Files for the readers to read: one program, linked in different ways.
set(samples "${CMAKE_CURRENT_BINARY_DIR}")
set(source "${PROJECT_SOURCE_DIR}/tests/e2e/programs/shapes.c")
add_custom_command(OUTPUT dynamic static sectionless
  COMMAND gcc -O2 -D_GNU_SOURCE -rdynamic "${source}" -o dynamic
  COMMAND gcc -O2 -D_GNU_SOURCE -static "${source}" -o static
  COMMAND "${BPF_STRIP}" --strip-sections dynamic -o sectionless
  DEPENDS "${source}")
add_custom_target(samples DEPENDS dynamic static sectionless)

file(GLOB tests CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */*_test.c)
foreach(test IN LISTS tests)
  string(REGEX REPLACE "(.*)/(.*)_test.c" "\\1_\\2" name "${test}")
  add_executable(${name} "${test}")
  target_include_directories(${name} PRIVATE .)
  target_compile_definitions(${name} PRIVATE "SAMPLES=\"${samples}/\"")
  target_link_libraries(${name} PRIVATE nb_agent lib::cmocka lib::nghttp2)
  add_dependencies(${name} samples)
  add_test(NAME ${name} COMMAND ${name})
endforeach()
