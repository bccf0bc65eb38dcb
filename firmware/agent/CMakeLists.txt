# All but main and malloc is in libraries, which the tests link with too.
set(below nb_agent)
foreach(folder options commands)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
  add_library(nb_${folder} STATIC ${sources})
  target_include_directories(nb_${folder} PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(nb_${folder} PUBLIC ${below})
  set(below nb_${folder})
endforeach()
set_property(SOURCE commands/check.c PROPERTY COMPILE_DEFINITIONS
  "NB_FEATURES=\"${chosen_features}\"")

if(NANOBEE_FUZZ OR NANOBEE_THREAD_SANITIZER) # the sanitizers bring their own malloc
  return()
endif()
add_executable(nanobee main.c allocator.c)
target_link_libraries(nanobee PRIVATE nb_commands)
if(NANOBEE_PRESET)
  target_link_options(nanobee PRIVATE "LINKER:-T,${PROJECT_SOURCE_DIR}/cmake/code_parts.ld")
  set_property(TARGET nanobee PROPERTY LINK_DEPENDS "${PROJECT_SOURCE_DIR}/cmake/code_parts.ld")
endif()
set_target_properties(nanobee PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
install(TARGETS nanobee)
