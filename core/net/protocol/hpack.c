#include "net/protocol/hpack.h"

#include "base/cursor.h"
#include "net/protocol/huffman.h"

#include <string.h>

#define ENTRY_OVERHEAD 32 /* bytes; RFC 7541, section 4.1 */

/* RFC 7541, appendix A. The first entry has index 1. */
static const char *const static_table[][2] = {
    {":authority", ""},
    {":method", "GET"},
    {":method", "POST"},
    {":path", "/"},
    {":path", "/index.html"},
    {":scheme", "http"},
    {":scheme", "https"},
    {":status", "200"},
    {":status", "204"},
    {":status", "206"},
    {":status", "304"},
    {":status", "400"},
    {":status", "404"},
    {":status", "500"},
    {"accept-charset", ""},
    {"accept-encoding", "gzip, deflate"},
    {"accept-language", ""},
    {"accept-ranges", ""},
    {"accept", ""},
    {"access-control-allow-origin", ""},
    {"age", ""},
    {"allow", ""},
    {"authorization", ""},
    {"cache-control", ""},
    {"content-disposition", ""},
    {"content-encoding", ""},
    {"content-language", ""},
    {"content-length", ""},
    {"content-location", ""},
    {"content-range", ""},
    {"content-type", ""},
    {"cookie", ""},
    {"date", ""},
    {"etag", ""},
    {"expect", ""},
    {"expires", ""},
    {"from", ""},
    {"host", ""},
    {"if-match", ""},
    {"if-modified-since", ""},
    {"if-none-match", ""},
    {"if-range", ""},
    {"if-unmodified-since", ""},
    {"last-modified", ""},
    {"link", ""},
    {"location", ""},
    {"max-forwards", ""},
    {"proxy-authenticate", ""},
    {"proxy-authorization", ""},
    {"range", ""},
    {"referer", ""},
    {"refresh", ""},
    {"retry-after", ""},
    {"server", ""},
    {"set-cookie", ""},
    {"strict-transport-security", ""},
    {"transfer-encoding", ""},
    {"user-agent", ""},
    {"vary", ""},
    {"via", ""},
    {"www-authenticate", ""},
};

void nb_hpack_init(struct nb_hpack *hpack)
{
    hpack->limit = NB_HPACK_TABLE_SIZE;
    hpack->count = 0;
    hpack->used = 0;
}

bool nb_header_is(const struct nb_header *header, const char *name)
{
    return header->name_size == strlen(name) && memcmp(header->name, name, header->name_size) == 0;
}

/* ---- The tables ---- */

static bool look_up(const struct nb_hpack *hpack, uint64_t index, struct nb_header *header)
{
    if (index == 0 || index > NB_COUNT(static_table) + hpack->count)
        return false;
    if (index <= NB_COUNT(static_table)) {
        const char *const *entry = static_table[index - 1];
        *header = (struct nb_header){entry[0], strlen(entry[0]), entry[1], strlen(entry[1])};
        return true;
    }
    *header = (struct nb_header){.value = hpack->text};
    for (size_t i = 0; i < index - NB_COUNT(static_table); i++) {
        const char *name = header->value + header->value_size;
        *header =
            (struct nb_header){name, hpack->entries[i].name_size,
                               name + hpack->entries[i].name_size, hpack->entries[i].value_size};
    }
    return true;
}

/* Evicts the oldest entries to make room for `size` bytes. Returns whether they now fit. */
static bool evict_for(struct nb_hpack *hpack, size_t size)
{
    while (hpack->count > 0 && hpack->used + hpack->count * ENTRY_OVERHEAD + size > hpack->limit) {
        hpack->count--;
        hpack->used -= hpack->entries[hpack->count].name_size;
        hpack->used -= hpack->entries[hpack->count].value_size;
    }
    return size <= hpack->limit;
}

static void insert_field(struct nb_hpack *hpack, size_t name_size, size_t value_size)
{
    size_t size = name_size + value_size;
    if (!evict_for(hpack, size + ENTRY_OVERHEAD))
        return;
    memmove(hpack->entries + 1, hpack->entries, hpack->count * sizeof(*hpack->entries));
    memmove(hpack->text + size, hpack->text, hpack->used);
    memcpy(hpack->text, hpack->field, size);
    hpack->entries[0].name_size = (uint16_t)name_size;
    hpack->entries[0].value_size = (uint16_t)value_size;
    hpack->count++;
    hpack->used += (uint32_t)size;
}

/* ---- Decoding ---- */

static uint64_t read_integer(struct nb_cursor *cursor, uint8_t first, unsigned prefix_bits)
{
    uint64_t most = (1U << prefix_bits) - 1;
    if ((first & most) < most)
        return first & most;
    uint64_t rest = nb_cursor_uleb(cursor);
    cursor->failed |= rest > UINT32_MAX;
    return most + rest;
}

/* Stores what fits, and returns the whole length. */
static size_t read_string(struct nb_cursor *cursor, char *text, size_t capacity)
{
    uint8_t first = nb_cursor_u8(cursor);
    uint64_t size = read_integer(cursor, first, 7);
    const uint8_t *bytes = nb_cursor_view(cursor, size);
    if (!bytes)
        return 0;
    size_t length = (size_t)size;
    if (first & 0x80)
        cursor->failed = !nb_huffman_decode(bytes, (size_t)size, text, capacity, &length);
    else
        memcpy(text, bytes, NB_MIN(length, capacity));
    return length;
}

static bool read_literal(struct nb_hpack *hpack, struct nb_cursor *cursor, uint8_t first,
                         struct nb_header *header)
{
    const size_t capacity = sizeof(hpack->field);
    bool to_index = first & 0x40;
    uint64_t index = read_integer(cursor, first, to_index ? 6 : 4);
    size_t name_size;
    if (index == 0) {
        name_size = read_string(cursor, hpack->field, capacity);
    } else {
        if (!look_up(hpack, index, header))
            return false;
        name_size = header->name_size;
        memcpy(hpack->field, header->name, name_size); /* its entry may be about to be evicted */
    }

    size_t kept = NB_MIN(name_size, capacity);
    size_t value_size = read_string(cursor, hpack->field + kept, capacity - kept);
    *header = (struct nb_header){hpack->field, kept, hpack->field + kept,
                                 NB_MIN(value_size, capacity - kept)};
    if (to_index)
        insert_field(hpack, name_size, value_size);
    return true;
}

bool nb_hpack_decode(struct nb_hpack *hpack, const uint8_t *block, size_t size,
                     nb_header_handler *handle, void *context)
{
    struct nb_cursor cursor = nb_cursor_over(block, size);
    for (bool any_field = false; nb_cursor_left(&cursor) > 0;) {
        uint8_t first = nb_cursor_u8(&cursor);
        if ((first & 0xe0) == 0x20) {
            uint64_t limit = read_integer(&cursor, first, 5);
            if (any_field || limit > NB_HPACK_TABLE_SIZE)
                return false;
            hpack->limit = (uint32_t)limit;
            evict_for(hpack, 0);
            continue;
        }
        struct nb_header header;
        bool found = first & 0x80 ? look_up(hpack, read_integer(&cursor, first, 7), &header)
                                  : read_literal(hpack, &cursor, first, &header);
        if (!found || cursor.failed)
            return false;
        if (handle)
            handle(context, &header);
        any_field = true;
    }
    return !cursor.failed;
}

/* ---- Encoding ---- */

#define INTEGER_SIZE_LIMIT ((size_t)6)

static uint8_t *put_integer(uint8_t *out, uint8_t flags, unsigned prefix_bits, size_t value)
{
    size_t most = (1U << prefix_bits) - 1;
    *out++ = (uint8_t)(flags | NB_MIN(value, most));
    if (value < most)
        return out;
    for (value -= most; value >= 0x80; value >>= 7)
        *out++ = (uint8_t)(value | 0x80);
    *out++ = (uint8_t)value;
    return out;
}

static uint8_t *put_string(uint8_t *out, const char *text)
{
    return mempcpy(put_integer(out, 0, 7, strlen(text)), text, strlen(text));
}

static uint8_t *put_field(uint8_t *out, const char *name, const char *value)
{
    size_t name_index = 0;
    for (size_t i = 0; i < NB_COUNT(static_table); i++) {
        if (strcmp(static_table[i][0], name) != 0)
            continue;
        if (strcmp(static_table[i][1], value) == 0)
            return put_integer(out, 0x80, 7, i + 1);
        name_index = i + 1;
    }
    out = put_integer(out, 0, 4, name_index);
    return put_string(name_index ? out : put_string(out, name), value);
}

size_t nb_hpack_encode(const char *const *fields, uint8_t *block, size_t capacity)
{
    if (capacity == 0)
        return 0;
    /* Setting our table's size to 0 satisfies any limit that the peer may have put on it. */
    uint8_t *out = put_integer(block, 0x20, 5, 0);
    for (; fields[0]; fields += 2) {
        size_t most = 3 * INTEGER_SIZE_LIMIT + strlen(fields[0]) + strlen(fields[1]);
        if (most > capacity - (size_t)(out - block))
            return 0;
        out = put_field(out, fields[0], fields[1]);
    }
    return (size_t)(out - block);
}
