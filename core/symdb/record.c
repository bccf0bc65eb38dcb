#include "symdb/record.h"

#include "base/text.h"

#include <zlib.h>

/* Two centuries, which leaves room to count in nanoseconds. */
#define LATEST_MS (UINT64_C(200) * 365 * 86400 * 1000)

_Static_assert(NB_TYPE_ALLOC_OBJECTS == 3 && NB_TYPE_INUSE_SPACE == 6, "the format has these");

uint32_t nb_partition_key(const char *service, enum nb_type type)
{
    return (uint32_t)crc32(0, (const Bytef *)service, (uInt)strlen(service)) << 2 |
           nb_type_set(type);
}

uint32_t nb_record_checksum(uint32_t segment, uint32_t offset, const uint8_t *bytes, size_t size)
{
    uint8_t place[8];
    struct nb_pen out = nb_pen_over(place, sizeof(place));
    nb_pen_le(&out, (uint64_t)offset << 32 | segment, sizeof(place));
    return (uint32_t)crc32(crc32(0, place, sizeof(place)), bytes, (uInt)size);
}

/* ---- Writing ---- */

static void put_link(struct nb_pen *out, const struct nb_record *record, uint32_t target)
{
    nb_pen_uleb(out, target ? record->offset - target : 0);
}

static void put_partition_fields(struct nb_pen *out, const struct nb_record *record)
{
    nb_pen_le(out, record->key, sizeof(record->key));
    nb_pen_uleb(out, record->generation);
    put_link(out, record, record->symbols);
    nb_pen_uleb(out, record->count);
    if (nb_record_has_symbols(record)) {
        nb_pen_uleb(out, record->first);
        return;
    }
    put_link(out, record, record->previous);
    nb_pen_uleb(out, record->type);
    nb_pen_uleb(out, record->batch);
    nb_pen_uleb(out, record->start_ms);
    nb_pen_uleb(out, record->duration_ms);
    nb_pen_text(out, record->service);
    if (record->lacks_snapshots || record->has_tasks)
        nb_pen_uleb(out, record->lacks_snapshots | record->has_tasks << 1);
}

static void put_spending(struct nb_pen *out, struct nb_spending spending)
{
    nb_pen_uleb(out, spending.bytes);
    nb_pen_uleb(out, spending.at_ms);
    nb_pen_uleb(out, spending.age_ms);
}

void nb_record_put_head(struct nb_record *record, uint32_t segment, size_t payload_size,
                        struct nb_pen *out)
{
    uint8_t bytes[NB_HEAD_LIMIT];
    struct nb_pen fields = nb_pen_over(bytes, sizeof(bytes));
    nb_pen_uleb(&fields, record->kind << 1 | record->is_compressed);
    nb_pen_uleb(&fields, payload_size);
    if (record->kind >= NB_RECORD_SAMPLES)
        put_partition_fields(&fields, record);
    else if (record->spending.at_ms != 0)
        put_spending(&fields, record->spending);

    nb_pen_le(out, NB_RECORD_MARK, 1);
    nb_pen_uleb(out, fields.size);
    nb_pen_put(out, bytes, fields.size);
    nb_pen_le(out, nb_record_checksum(segment, record->offset, out->bytes, out->size),
              NB_CHECKSUM_SIZE);
    record->payload = record->offset + (uint32_t)out->size;
    record->end = record->payload + (uint32_t)payload_size + NB_CHECKSUM_SIZE;
}

/* ---- Reading ---- */

uint32_t nb_take_number(struct nb_cursor *cursor, uint32_t most)
{
    uint64_t number = nb_cursor_uleb(cursor);
    cursor->failed |= number > most;
    return cursor->failed ? 0 : (uint32_t)number;
}

const char *nb_take_text(struct nb_cursor *cursor)
{
    size_t limit = (size_t)NB_MIN(nb_cursor_left(cursor), NB_NAME_SIZE);
    const char *text = (const char *)nb_cursor_view(cursor, 0);
    size_t length = text ? strnlen(text, limit) : limit;
    cursor->failed |= length == limit || !nb_text_is_clean(text);
    nb_cursor_skip(cursor, length + 1);
    return cursor->failed ? "" : text;
}

static uint32_t take_link(struct nb_cursor *cursor, const struct nb_record *record)
{
    uint32_t distance = nb_take_number(cursor, record->offset - NB_FIRST_RECORD);
    return distance ? record->offset - distance : 0;
}

static void take_partition_fields(struct nb_cursor *cursor, struct nb_record *record)
{
    record->key = (uint32_t)nb_cursor_le(cursor, sizeof(record->key));
    record->generation = nb_take_number(cursor, UINT32_MAX);
    record->symbols = take_link(cursor, record);
    record->count = nb_take_number(cursor, UINT32_MAX);
    if (nb_record_has_symbols(record)) {
        record->first = nb_take_number(cursor, NB_SYMBOL_LIMIT);
        cursor->failed |= record->first == 0 || record->count == 0 ||
                          record->count > NB_RECORD_SYMBOL_LIMIT ||
                          record->first + record->count - 1 > NB_SYMBOL_LIMIT;
        return;
    }
    record->previous = take_link(cursor, record);
    record->type = nb_take_number(cursor, NB_TYPE_COUNT - 1);
    record->batch = nb_take_number(cursor, UINT32_MAX - 2);
    record->start_ms = nb_cursor_uleb(cursor);
    record->duration_ms = nb_take_number(cursor, UINT32_MAX);
    const char *service = nb_take_text(cursor);
    memcpy(record->service, service, strlen(service) + 1);
    const uint32_t flags = nb_cursor_left(cursor) > 0 ? nb_take_number(cursor, 3) : 0;
    record->lacks_snapshots = flags & 1;
    record->has_tasks = flags & 2;
    cursor->failed |= record->start_ms > LATEST_MS || record->duration_ms == 0;
}

static void take_spending(struct nb_cursor *cursor, struct nb_spending *spending)
{
    spending->bytes = nb_cursor_uleb(cursor);
    spending->at_ms = nb_cursor_uleb(cursor);
    spending->age_ms = nb_cursor_uleb(cursor);
    cursor->failed |= spending->at_ms > LATEST_MS || spending->age_ms > LATEST_MS;
}

size_t nb_record_head_size(const uint8_t *bytes, size_t size)
{
    struct nb_cursor cursor = nb_cursor_over(bytes, NB_MIN(size, 3));
    bool is_marked = nb_cursor_u8(&cursor) == NB_RECORD_MARK;
    size_t fields = nb_take_number(&cursor, NB_HEAD_LIMIT - 3 - NB_CHECKSUM_SIZE);
    return is_marked && !cursor.failed ? (size_t)cursor.offset + fields + NB_CHECKSUM_SIZE : 0;
}

bool nb_record_take_head(struct nb_record *record, uint32_t segment, uint32_t offset,
                         const uint8_t *bytes, size_t size)
{
    struct nb_cursor cursor = nb_cursor_over(bytes, size);
    cursor.offset = size - NB_CHECKSUM_SIZE;
    if (nb_cursor_le(&cursor, NB_CHECKSUM_SIZE) !=
        nb_record_checksum(segment, offset, bytes, size - NB_CHECKSUM_SIZE))
        return false;

    cursor = nb_cursor_over(bytes + 1, size - 1 - NB_CHECKSUM_SIZE);
    nb_cursor_uleb(&cursor);
    uint32_t kind = nb_take_number(&cursor, 2 * NB_RECORD_KIND_COUNT - 1);
    *record = (struct nb_record){offset, offset + (uint32_t)size, .kind = kind >> 1,
                                 .is_compressed = kind & 1};
    record->end = record->payload + nb_take_number(&cursor, NB_PAYLOAD_LIMIT) + NB_CHECKSUM_SIZE;
    if (record->kind >= NB_RECORD_SAMPLES)
        take_partition_fields(&cursor, record);
    else if (record->kind == NB_RECORD_BACKLOG && nb_cursor_left(&cursor) > 0)
        take_spending(&cursor, &record->spending);
    return !cursor.failed;
}
