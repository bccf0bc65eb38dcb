#include "elf/describe.h"
#include "symbolize/perf_map.h"
#include "symbolize/sorted_symbols.h"
#include "unit.h"

#include <fcntl.h>

static struct nb_sorted_symbols start_sorted_symbols(const struct nb_elf *elf, size_t size)
{
    struct nb_sorted_symbols sorted_symbols;
    struct nb_arena arena = test_arena(size);
    nb_sorted_symbols_init(&sorted_symbols, &arena, size);
    assert_true(nb_sorted_symbols_start(&sorted_symbols, elf));
    return sorted_symbols;
}

TEST(any_size_of_batch_gives_the_names_that_frames_get)
{
    struct nb_elf elf;
    assert_true(nb_elf_read(open(SAMPLES "static", O_RDONLY), &elf));
    struct nb_sorted_symbols small = start_sorted_symbols(&elf, 400);
    struct nb_sorted_symbols large = start_sorted_symbols(&elf, NB_MIB);
    assert_true(small.capacity < 20 && large.count < large.capacity);

    size_t count = 0;
    struct nb_symbol same;
    uint64_t end = 0;
    for (struct nb_symbol function; nb_sorted_symbols_next(&large, &function); count++) {
        assert_true(nb_sorted_symbols_next(&small, &same));
        assert_true(same.start == function.start && same.size == function.size);
        assert_true(function.start >= end && function.size > 0);
        end = function.start + function.size;

        struct nb_symbol_query query = {.address = function.start};
        nb_symtab_find(&elf, &query, 1);
        assert_true(query.name_offset == function.name_offset &&
                    same.name_offset == function.name_offset);
    }
    assert_true(count > 500 && !nb_sorted_symbols_next(&small, &same));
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
