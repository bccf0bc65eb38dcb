/* A symbfile, both as it is and as the contents of a sound zstd stream; and Go's table. */
#include "elf/gopclntab.h"
#include "fuzz.h"
#include "symbfile/validate.h"

#include <zstd.h>

static size_t read_part(const void *context, uint64_t offset, void *buffer, size_t size)
{
    struct nb_cursor cursor = *(const struct nb_cursor *)context;
    cursor.offset = offset;
    size = (size_t)NB_MIN(size, nb_cursor_left(&cursor));
    nb_cursor_read(&cursor, buffer, size);
    return size;
}

static void inspect(const uint8_t *data, size_t size)
{
    struct nb_cursor whole = nb_cursor_over(data, size);
    struct nb_symbfile_summary summary;
    struct nb_error error;
    if (nb_symbfile_validate((struct nb_source){read_part, &whole}, NB_MIB, &summary, &error))
        assert(summary.functions > 0 && summary.functions <= summary.ranges);
    else
        assert(!strstr(error.message, "(null)"));
}

static void check_function(void *size, const struct nb_go_function *function)
{
    assert(nb_gopclntab_name(function) < *(size_t *)size && function->start < function->end);
    struct nb_go_function found;
    struct nb_go_frame frame;
    if (nb_gopclntab_find(function->table, function->end - 1, &found) &&
        nb_gopclntab_frame(&found, function->end - 1, &frame))
        assert(frame.size >= 0 && frame.end >= function->end);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t packed[64 * NB_KIB];
    size_t packed_size = ZSTD_compress(packed, sizeof(packed), data, size, -5);
    inspect(data, size);
    if (!ZSTD_isError(packed_size))
        inspect(packed, packed_size);
    nb_gopclntab_each(nb_cursor_over(data, size), 0x1000, check_function, &size);
    return 0;
}
