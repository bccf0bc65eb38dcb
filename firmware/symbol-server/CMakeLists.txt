file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(nanobee-symbol-server ${sources})
target_link_libraries(nanobee-symbol-server PRIVATE
  nb_symbfile lib::dw lib::elf lib::lzma lib::jansson lib::microhttpd)
set_target_properties(nanobee-symbol-server PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
install(TARGETS nanobee-symbol-server)
