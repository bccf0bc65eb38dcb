#include "symbolize/perf_map.h"
#include "symbolize/sorted_symbols.h"
#include "unit.h"

#include <fcntl.h>

static struct nb_roll start_roll(const struct nb_elf *elf, size_t size)
{
    struct nb_roll roll;
    struct nb_arena arena = test_arena(size);
    nb_roll_init(&roll, &arena, size);
    assert_true(nb_roll_start(&roll, elf));
    return roll;
}

TEST(any_size_of_batch_gives_the_names_that_frames_get)
{
    struct nb_elf elf;
    assert_true(nb_elf_read(open(SAMPLES "static", O_RDONLY), &elf));
    struct nb_roll small = start_roll(&elf, 400);
    struct nb_roll large = start_roll(&elf, NB_MIB);
    assert_true(small.capacity < 20 && large.count < large.capacity);

    size_t count = 0;
    struct nb_symbol same;
    uint64_t end = 0;
    for (struct nb_symbol function; nb_roll_next(&large, &function); count++) {
        assert_true(nb_roll_next(&small, &same));
        assert_true(same.start == function.start && same.size == function.size);
        assert_true(function.start >= end && function.size > 0);
        end = function.start + function.size;

        struct nb_symbol_query query = {.address = function.start};
        nb_symtab_find(&elf, &query, 1);
        assert_true(query.name_offset == function.name_offset &&
                    same.name_offset == function.name_offset);
    }
    assert_true(count > 500 && !nb_roll_next(&small, &same));
}

TEST(the_last_whole_line_of_a_perf_map_wins)
{
    static const char text[] = "1000 100 old\n"
                               "nonsense\n\n"
                               "0x0000000000001080 0x10\tJS:*new name\r\n"
                               "1100 10\n"
                               "1000 ffff unfini";
    struct nb_symbol_query queries[] = {{.address = 0xfff},
                                        {.address = 0x107f},
                                        {.address = 0x1080},
                                        {.address = 0x1090},
                                        {.address = 0x1100}};
    const char *const names[] = {"", "old", "JS:*new name", "old", ""};
    nb_perf_map_find(open(test_file(text), O_RDONLY), queries, NB_COUNT(queries));
    for (size_t i = 0; i < NB_COUNT(queries); i++) {
        assert_int_equal(queries[i].name_limit, strlen(names[i]));
        assert_memory_equal(text + queries[i].name_offset, names[i], strlen(names[i]));
    }
}

RUN(T(any_size_of_batch_gives_the_names_that_frames_get), T(the_last_whole_line_of_a_perf_map_wins))
