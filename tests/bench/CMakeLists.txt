add_executable(rekey rekey.c)
target_link_libraries(rekey PRIVATE nb_symdb -Wl,--wrap=nb_partition_key,--wrap=nb_key_types)

add_executable(floor floor.c)
target_link_libraries(floor PRIVATE lib::bpf)
nanobee_embed_bpf(floor tests/bench floor)

add_executable(stall stall.c)
target_compile_options(stall PRIVATE -fno-omit-frame-pointer)

# By default, only for the linter: the benchmark builds it in several sizes.
add_executable(maze EXCLUDE_FROM_ALL maze.c)
