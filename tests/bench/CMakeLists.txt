add_executable(rekey rekey.c)
target_link_libraries(rekey PRIVATE nb_symdb)
