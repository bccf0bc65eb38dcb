if(NOT TARGET lib::nghttp2)
  nanobee_find(nghttp2 nghttp2 nghttp2/nghttp2.h libnghttp2-dev)
endif()

add_custom_command(OUTPUT seeds/made
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/make-seeds" seeds
  DEPENDS make-seeds)
add_custom_target(seeds ALL DEPENDS seeds/made)

file(GLOB targets CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS targets)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(fuzz_${name} "${source}")
  target_link_libraries(fuzz_${name} PRIVATE nb_commands lib::lzma lib::nghttp2 -fsanitize=fuzzer)
endforeach()
