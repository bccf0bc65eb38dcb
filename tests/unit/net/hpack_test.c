/* Against libnghttp2, in both directions. */
#include "net/protocol/hpack.h"
#include "unit.h"

#include <nghttp2/nghttp2.h>

struct fields {
    nghttp2_nv list[12];
    uint8_t text[12][2][6000];
    size_t count, seen;
};

static void compare(void *context, const struct nb_header *header)
{
    struct fields *fields = context;
    assert_true(fields->seen < fields->count);
    const nghttp2_nv *expected = &fields->list[fields->seen++];
    assert_int_equal(header->name_size, expected->namelen);
    assert_int_equal(header->value_size,
                     NB_MIN(expected->valuelen, NB_HPACK_TABLE_SIZE - expected->namelen));
    assert_memory_equal(header->name, expected->name, header->name_size);
    assert_memory_equal(header->value, expected->value, header->value_size);
}

/* Repeats, to use the table; text with any byte mixed in, to use every Huffman code; and giants. */
static size_t invent_value(uint8_t *value)
{
    if (pick(2))
        return (size_t)sprintf((char *)value, "%u", 200 + pick(4));
    size_t size = pick(40) ? pick(120) : pick(6000);
    for (size_t i = 0; i < size; i++)
        value[i] = (uint8_t)(pick(20) ? 'a' + pick(5) : pick(256));
    return size;
}

static void invent(struct fields *fields)
{
    static const char *const names[] = {":status", "grpc-status", "content-type", "date"};
    fields->count = pick(NB_COUNT(fields->list));
    fields->seen = 0;
    for (size_t i = 0; i < fields->count; i++) {
        uint8_t *name = fields->text[i][0];
        int size = pick(4) ? sprintf((char *)name, "%s", names[pick(NB_COUNT(names))])
                           : sprintf((char *)name, "x-%u", pick(300));
        fields->list[i] =
            (nghttp2_nv){name, fields->text[i][1], (size_t)size, invent_value(fields->text[i][1]),
                         pick(10) ? 0 : NGHTTP2_NV_FLAG_NO_INDEX};
    }
}

TEST(we_read_what_nghttp2_writes)
{
    static struct fields fields;
    static struct nb_hpack hpack;
    static uint8_t block[80 * NB_KIB];
    nghttp2_hd_deflater *encoder;
    assert_int_equal(nghttp2_hd_deflate_new(&encoder, NB_HPACK_TABLE_SIZE), 0);
    nb_hpack_init(&hpack);
    for (int round = 0; round < 5000; round++) {
        if (pick(50) == 0)
            nghttp2_hd_deflate_change_table_size(encoder, pick(2) ? 4096 : pick(4096));
        invent(&fields);
        ssize_t size =
            nghttp2_hd_deflate_hd(encoder, block, sizeof(block), fields.list, fields.count);
        assert_true(size >= 0 && nb_hpack_decode(&hpack, block, (size_t)size, compare, &fields));
        assert_int_equal(fields.seen, fields.count);
        assert_int_equal(hpack.used + 32 * hpack.count,
                         nghttp2_hd_deflate_get_dynamic_table_size(encoder));
    }
    nghttp2_hd_deflate_del(encoder);
}

static void copy_header(void *context, const struct nb_header *header)
{
    sprintf(context, "%.*s=%.*s", (int)header->name_size, header->name, (int)header->value_size,
            header->value);
}

TEST(the_static_table_is_the_same)
{
    static struct nb_hpack hpack;
    nghttp2_hd_inflater *decoder;
    nghttp2_hd_inflate_new(&decoder);
    nb_hpack_init(&hpack);
    for (uint8_t index = 1; index <= 61; index++) {
        char ours[64];
        char theirs[64];
        const nghttp2_nv *entry = nghttp2_hd_inflate_get_table_entry(decoder, index);
        snprintf(theirs, sizeof(theirs), "%s=%s", entry->name, entry->value);
        assert_true(nb_hpack_decode(&hpack, &(uint8_t){0x80 | index}, 1, copy_header, ours));
        assert_string_equal(ours, theirs);
    }
    nghttp2_hd_inflate_del(decoder);
}

TEST(nghttp2_reads_what_we_write)
{
    char path[300];
    snprintf(path, sizeof(path), "/%0290d", 7);
    const char *const fields[] = {":method", "POST", ":path", path, "user-agent",
                                  "",        "te",   "x",     NULL};
    uint8_t block[512];
    size_t size = nb_hpack_encode(fields, block, sizeof(block));
    assert_int_equal(nb_hpack_encode(fields, (uint8_t[200]){0}, 200), 0);

    nghttp2_hd_inflater *decoder;
    nghttp2_hd_inflate_new(&decoder);
    nghttp2_hd_inflate_change_table_size(decoder, 0);
    size_t used = 0;
    for (const char *const *field = fields; *field; field += 2) {
        nghttp2_nv got;
        int flags = 0;
        used += (size_t)nghttp2_hd_inflate_hd2(decoder, &got, &flags, block + used, size - used, 1);
        assert_true(flags & NGHTTP2_HD_INFLATE_EMIT);
        assert_string_equal((char *)got.name, field[0]);
        assert_string_equal((char *)got.value, field[1]);
    }
    assert_int_equal(used, size);
    nghttp2_hd_inflate_del(decoder);
}

TEST(malformed_blocks)
{
    static const char *const blocks[] = {
        "\x80",                         /* index 0 */
        "\xbe",                         /* beyond the tables */
        "\x3f\xe2\x1f",                 /* a table of 4097 bytes */
        "\x88\x20",                     /* a size after a field */
        "\x48\x05z",                    /* a value cut short */
        "\x48\x81\xff",                 /* a whole byte of padding */
        "\x48\x81\x06",                 /* padding that is not ones */
        "\x48\x84\xff\xff\xff\xff",     /* the end-of-string code */
        "\xff\xff\xff\xff\xff\xff\x7f", /* an integer too large */
    };
    static struct nb_hpack hpack;
    for (size_t i = 0; i < NB_COUNT(blocks); i++) {
        char ignored[64];
        nb_hpack_init(&hpack);
        assert_false(nb_hpack_decode(&hpack, (const uint8_t *)blocks[i], strlen(blocks[i]),
                                     copy_header, ignored));
    }
}

RUN(T(we_read_what_nghttp2_writes), T(the_static_table_is_the_same), T(nghttp2_reads_what_we_write),
    T(malformed_blocks))
