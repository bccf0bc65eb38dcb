#include "base/hash_table.h"
#include "base/string_set.h"
#include "unit.h"

TEST(a_table_numbers_its_keys_until_it_is_full)
{
    const size_t sizes[] = {128, 1000, 440000, 520000, 900000}; /* either side of 16-bit ids */
    for (size_t i = 0; i < NB_COUNT(sizes); i++) {
        struct nb_arena arena = test_arena(sizes[i]);
        struct nb_table table;
        nb_table_init(&table, &arena, arena.left, UINT32_MAX, 4, 4);
        for (uint32_t id = 0; id < table.gauge.capacity; id++)
            assert_int_equal(nb_table_intern(&table, &(uint32_t){id * 7919}), id);
        assert_int_equal(nb_table_intern(&table, &(uint32_t){1}), NB_NONE);
        assert_int_equal(table.gauge.overflows, 1);
        for (uint32_t id = 0; id < table.gauge.capacity; id++)
            assert_int_equal(nb_table_intern(&table, &(uint32_t){id * 7919}), id);

        nb_table_clear(&table);
        assert_int_equal(nb_table_find(&table, &(uint32_t){0}), NB_NONE);
        assert_int_equal(table.gauge.peak, table.gauge.capacity);
    }
}

TEST(strings_survive_compaction)
{
    struct nb_arena arena = test_arena(4096);
    struct nb_string_set strings;
    nb_string_set_init(&strings, &arena, arena.left, 200, 8);
    char text[32];
    uint32_t ids[200];
    uint32_t count = 0;
    for (;; count++) {
        snprintf(text, sizeof(text), "%0*u", (int)(count % 30), count);
        if (nb_string_set_intern(&strings, text) == NB_NONE)
            break;
        ids[count] = pick(2) ? count : NB_NONE;
    }
    assert_true(count > 50);

    nb_string_set_compact(&strings, ids);
    for (uint32_t i = 0; i < count; i++) {
        snprintf(text, sizeof(text), "%0*u", (int)(i % 30), i);
        assert_int_equal(nb_string_set_find(&strings, text), ids[i]);
    }
    assert_int_not_equal(nb_string_set_intern(&strings, "there is room again"), NB_NONE);
}

RUN(T(a_table_numbers_its_keys_until_it_is_full), T(strings_survive_compaction))
