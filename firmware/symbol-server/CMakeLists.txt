add_executable(nanobee-symbol-server main.c)
target_link_libraries(nanobee-symbol-server PRIVATE nb_server)
set_target_properties(nanobee-symbol-server PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
install(TARGETS nanobee-symbol-server)
