add_executable(nanobee main.c malloc.c)
target_link_libraries(nanobee PRIVATE nb_agent)
set_target_properties(nanobee PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
install(TARGETS nanobee)
