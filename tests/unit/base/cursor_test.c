#include "base/cursor.h"
#include "unit.h"

static const uint8_t bytes[] = {0xe5, 0x8e, 0x26, 0xc0, 0xbb, 0x78, 0xfe, 0xff, 0x01, 0x02, 0x03};

static size_t read_two_at_most(const void *context, uint64_t offset, void *buffer, size_t size)
{
    size = NB_MIN(size, 2);
    memcpy(buffer, (const uint8_t *)context + offset, size);
    return size;
}

static void check_reads(struct nb_cursor cursor)
{
    assert_int_equal(nb_cursor_uleb(&cursor), 624485);
    assert_int_equal(nb_cursor_sleb(&cursor), -123456);
    assert_int_equal(nb_cursor_signed_le(&cursor, 2), -2);
    assert_int_equal(nb_cursor_be(&cursor, 2), 0x0102);
    assert_false(cursor.failed);

    assert_int_equal(nb_cursor_le(&cursor, 2), 0);
    cursor.offset = 0;
    assert_int_equal(nb_cursor_u8(&cursor), 0);
    assert_true(cursor.failed);
}

TEST(memory_and_a_source_read_alike_and_a_failure_sticks)
{
    uint8_t buffer[4];
    check_reads(nb_cursor_over(bytes, sizeof(bytes)));
    check_reads(nb_cursor_open((struct nb_source){read_two_at_most, bytes}, 0, sizeof(bytes),
                               buffer, sizeof(buffer)));
}

TEST(a_huge_length_does_not_wrap_around)
{
    struct nb_cursor cursor = nb_cursor_over(bytes, sizeof(bytes));
    nb_cursor_skip(&cursor, 1);
    assert_null(nb_cursor_view(&cursor, UINT64_MAX));
}

RUN(T(memory_and_a_source_read_alike_and_a_failure_sticks), T(a_huge_length_does_not_wrap_around))
