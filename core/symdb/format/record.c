#include "symdb/format/record.h"

#include "base/text.h"

#include <zlib.h>

/* The latest valid time: two centuries, which still fits 64 bits when counted in nanoseconds. */
#define LATEST_MS (UINT64_C(200) * 365 * 86400 * 1000)

/* A key is stored as 30 bits of hash and 2 bits of a type's code. This value of the 2 bits says
 * that a number follows, which is added to the code. */
#define LONG_CODE 3

enum {
    IS_COARSE = 1,
    LACKS_SNAPSHOTS = 2,
    TIME_SHIFT_BIT = 2, /* the lower of two */
};

/* Format 1 stores no list of types, and no symbol's shape (8 * references + numbers). */
#define FORMAT_1_TYPES ((1U << (NB_TYPE_INUSE_SPACE + 1)) - 1)
static const uint8_t format_1_shapes[NB_RECORD_UNKNOWN] = {[NB_RECORD_MAPPINGS] = 3 << 3 | 3,
                                                           [NB_RECORD_FUNCTIONS] = 2 << 3 | 1,
                                                           [NB_RECORD_LOCATIONS] = 1 << 3 | 1,
                                                           [NB_RECORD_NODES] = 2 << 3};

_Static_assert(FORMAT_1_TYPES == 0x7f, "format 1 has the first seven types, in their order");
_Static_assert(NB_TYPE_COUNT < NB_STORED_TYPE_LIMIT, "a segment can name every type");

uint32_t nb_parse_number(struct nb_cursor *cursor, uint32_t most)
{
    uint64_t number = nb_cursor_uleb(cursor);
    cursor->failed |= number > most;
    return cursor->failed ? 0 : (uint32_t)number;
}

const char *nb_parse_text(struct nb_cursor *cursor)
{
    size_t limit = (size_t)NB_MIN(nb_cursor_left(cursor), NB_NAME_SIZE);
    const char *text = (const char *)nb_cursor_view(cursor, 0);
    size_t length = text ? strnlen(text, limit) : limit;
    cursor->failed |= length == limit || !nb_text_is_clean(text);
    nb_cursor_skip(cursor, length + 1);
    return cursor->failed ? "" : text;
}

/* ---- Types and partitions ---- */

struct nb_segment nb_segment_of(uint32_t number, uint8_t version, uint32_t types)
{
    struct nb_segment segment = {number, .version = version};
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_types_have(version == 1 ? FORMAT_1_TYPES : types, type))
            segment.codes.types[segment.codes.count++] = (uint8_t)type;
    }
    return segment;
}

/* Returns the segment's first code whose type is in the mask `types`. */
static uint32_t code_of(const struct nb_segment *segment, uint32_t types)
{
    uint32_t code = 0;
    while (code < segment->codes.count && !nb_types_have(types, segment->codes.types[code]))
        code++;
    return code;
}

static enum nb_type type_of(const struct nb_segment *segment, uint32_t code)
{
    return code < segment->codes.count ? segment->codes.types[code] : NB_TYPE_COUNT;
}

void nb_put_type(struct nb_writer *out, const struct nb_segment *segment, enum nb_type type)
{
    nb_writer_uleb(out, code_of(segment, 1U << type));
}

enum nb_type nb_parse_type(struct nb_cursor *cursor, const struct nb_segment *segment)
{
    return type_of(segment, nb_parse_number(cursor, NB_STORED_TYPE_LIMIT - 1));
}

static uint64_t key_from(uint32_t hash, enum nb_type type)
{
    return (uint64_t)hash << 8 |
           (uint32_t)__builtin_ctz(nb_types_in_set(nb_sample_types[type].set));
}

uint64_t nb_partition_key(const char *service, enum nb_type type)
{
    return key_from((uint32_t)crc32(0, (const Bytef *)service, (uInt)strlen(service)) << 2, type);
}

uint32_t nb_key_types(uint64_t key)
{
    return nb_key_type(key) < NB_TYPE_COUNT ? nb_types_in_set(nb_sample_types[nb_key_type(key)].set)
                                            : 0;
}

void nb_put_key(struct nb_writer *out, const struct nb_segment *segment, uint64_t key)
{
    const uint32_t code = code_of(segment, nb_key_types(key));
    nb_writer_le(out, key >> 8 | NB_MIN(code, LONG_CODE), sizeof(uint32_t));
    if (code >= LONG_CODE)
        nb_writer_uleb(out, code - LONG_CODE);
}

uint64_t nb_parse_key(struct nb_cursor *cursor, const struct nb_segment *segment)
{
    const uint32_t stored = (uint32_t)nb_cursor_le(cursor, sizeof(stored));
    const uint32_t hash = stored & ~(uint32_t)LONG_CODE;
    uint32_t code = stored & LONG_CODE;
    if (code == LONG_CODE && segment->version > 1)
        code += nb_parse_number(cursor, NB_STORED_TYPE_LIMIT);
    const enum nb_type type = type_of(segment, code);
    return type < NB_TYPE_COUNT ? key_from(hash, type)
                                : (uint64_t)hash << 8 | (NB_TYPE_COUNT + code);
}

uint32_t nb_record_checksum(const struct nb_segment *segment, uint32_t offset, const uint8_t *bytes,
                            size_t size)
{
    uint8_t place[9];
    struct nb_writer out = nb_writer_over(place, sizeof(place));
    nb_writer_le(&out, (uint64_t)offset << 32 | segment->number, sizeof(uint64_t));
    nb_writer_le(&out, segment->version, segment->version > 1);
    return (uint32_t)crc32(crc32(0, place, (uInt)out.size), bytes, (uInt)size);
}

/* ---- Writing a head ---- */

static void put_link(struct nb_writer *out, const struct nb_record *record, uint32_t target)
{
    nb_writer_uleb(out, target ? record->offset - target : 0);
}

static void put_partition_fields(struct nb_writer *out, const struct nb_segment *segment,
                                 const struct nb_record *record)
{
    nb_put_key(out, segment, record->key);
    nb_writer_uleb(out, record->generation);
    put_link(out, record, record->symbols);
    nb_writer_uleb(out, record->count);
    if (nb_record_has_symbols(record)) {
        nb_writer_uleb(out, record->first);
        nb_writer_uleb(out, (uint32_t)record->reference_count << 3 | record->number_count);
        return;
    }
    put_link(out, record, record->previous);
    nb_put_type(out, segment, record->type);
    nb_writer_uleb(out, record->batch);
    nb_writer_uleb(out, record->start_ms);
    nb_writer_uleb(out, record->duration_ms);
    nb_writer_string(out, record->service);
    nb_writer_uleb(out, (record->is_coarse ? IS_COARSE : 0) |
                            (record->lacks_snapshots ? LACKS_SNAPSHOTS : 0) |
                            (unsigned)record->time_shift << TIME_SHIFT_BIT);
}

void nb_record_put_head(struct nb_record *record, const struct nb_segment *segment,
                        size_t payload_size, struct nb_writer *out)
{
    uint8_t bytes[NB_HEAD_LIMIT];
    struct nb_writer fields = nb_writer_over(bytes, sizeof(bytes));
    record->offset = (uint32_t)nb_writer_offset(out);
    nb_writer_uleb(&fields, record->kind << 1 | record->is_compressed);
    nb_writer_uleb(&fields, payload_size);
    if (nb_record_has_partition(record))
        put_partition_fields(&fields, segment, record);
    for (size_t i = 0; record->kind == NB_RECORD_HEADER && i < segment->codes.count; i++)
        nb_writer_string(&fields, nb_type_name(segment->codes.types[i]));
    if (record->spending.at_ms != 0) {
        nb_writer_uleb(&fields, record->spending.bytes);
        nb_writer_uleb(&fields, record->spending.at_ms);
        nb_writer_uleb(&fields, record->spending.age_ms);
    }

    const size_t start = out->size;
    nb_writer_le(out, NB_RECORD_START_BYTE, 1);
    nb_writer_uleb(out, fields.size);
    nb_writer_put(out, bytes, fields.size);
    nb_writer_le(out,
                 nb_record_checksum(segment, record->offset, out->bytes + start, out->size - start),
                 NB_CHECKSUM_SIZE);
    record->payload = (uint32_t)nb_writer_offset(out);
    record->end = record->payload + (uint32_t)payload_size + NB_CHECKSUM_SIZE;
}

/* ---- Reading a head. Fields beyond those that this release knows are left unread. ---- */

static uint32_t parse_link(struct nb_cursor *cursor, const struct nb_record *record)
{
    uint32_t distance = nb_parse_number(cursor, record->offset - NB_FIRST_RECORD);
    return distance ? record->offset - distance : 0;
}

static void parse_symbol_fields(struct nb_cursor *cursor, const struct nb_segment *segment,
                                struct nb_record *record)
{
    record->first = nb_parse_number(cursor, NB_SYMBOL_LIMIT);
    const uint32_t shape =
        segment->version == 1 ? format_1_shapes[record->kind] : nb_parse_number(cursor, 63);
    record->reference_count = (uint8_t)(shape >> 3);
    record->number_count = shape & 7;
    cursor->failed |= record->first == 0 || record->count == 0 ||
                      record->count > NB_RECORD_SYMBOL_LIMIT ||
                      record->first + record->count - 1 > NB_SYMBOL_LIMIT;
}

static void parse_sample_fields(struct nb_cursor *cursor, const struct nb_segment *segment,
                                struct nb_record *record)
{
    record->previous = parse_link(cursor, record);
    record->type = nb_parse_type(cursor, segment);
    record->batch = nb_parse_number(cursor, UINT32_MAX - 2);
    record->start_ms = nb_cursor_uleb(cursor);
    record->duration_ms = nb_parse_number(cursor, UINT32_MAX);
    const char *service = nb_parse_text(cursor);
    memcpy(record->service, service, strlen(service) + 1);
    const uint64_t flags = segment->version == 1 ? 0 : nb_cursor_uleb(cursor);
    cursor->failed |= record->start_ms > LATEST_MS || record->duration_ms == 0;
    if (record->type == NB_TYPE_COUNT) {
        record->kind = NB_RECORD_UNKNOWN;
        return;
    }
    record->is_coarse = flags & IS_COARSE || !nb_type_has_times(record->type);
    record->lacks_snapshots = flags & LACKS_SNAPSHOTS;
    record->time_shift = flags >> TIME_SHIFT_BIT & NB_TIME_SHIFT_LIMIT;
}

static void parse_type_names(struct nb_cursor *cursor, struct nb_type_codes *codes)
{
    while (nb_cursor_left(cursor) > 0 && codes->count < NB_STORED_TYPE_LIMIT) {
        const char *name = nb_parse_text(cursor);
        enum nb_type type = 0;
        while (type < NB_TYPE_COUNT && strcmp(name, nb_type_name(type)) != 0)
            type++;
        codes->types[codes->count++] = (uint8_t)type;
    }
}

static void parse_spending(struct nb_cursor *cursor, struct nb_spending *spending)
{
    spending->bytes = nb_cursor_uleb(cursor);
    spending->at_ms = nb_cursor_uleb(cursor);
    spending->age_ms = nb_cursor_uleb(cursor);
    cursor->failed |= spending->at_ms > LATEST_MS || spending->age_ms > LATEST_MS;
}

size_t nb_record_head_size(const uint8_t *bytes, size_t size)
{
    struct nb_cursor cursor = nb_cursor_over(bytes, NB_MIN(size, 3));
    bool has_start_byte = nb_cursor_u8(&cursor) == NB_RECORD_START_BYTE;
    size_t fields = nb_parse_number(&cursor, NB_HEAD_LIMIT - 3 - NB_CHECKSUM_SIZE);
    return has_start_byte && !cursor.failed ? (size_t)cursor.offset + fields + NB_CHECKSUM_SIZE : 0;
}

bool nb_record_parse_head(struct nb_record *record, const struct nb_segment *segment,
                          uint32_t offset, const uint8_t *bytes, size_t size)
{
    if (nb_little_endian(bytes + size - NB_CHECKSUM_SIZE, NB_CHECKSUM_SIZE) !=
        nb_record_checksum(segment, offset, bytes, size - NB_CHECKSUM_SIZE))
        return false;

    struct nb_cursor cursor = nb_cursor_over(bytes + 1, size - 1 - NB_CHECKSUM_SIZE);
    nb_cursor_uleb(&cursor);
    const uint32_t kind = nb_parse_number(&cursor, UINT32_MAX);
    *record =
        (struct nb_record){offset, offset + (uint32_t)size,
                           .kind = NB_MIN(kind >> 1, NB_RECORD_UNKNOWN), .is_compressed = kind & 1};
    record->end = record->payload + nb_parse_number(&cursor, NB_PAYLOAD_LIMIT) + NB_CHECKSUM_SIZE;
    if (nb_record_has_partition(record)) {
        record->key = nb_parse_key(&cursor, segment);
        record->generation = nb_parse_number(&cursor, UINT32_MAX);
        record->symbols = parse_link(&cursor, record);
        record->count = nb_parse_number(&cursor, UINT32_MAX);
        (nb_record_has_symbols(record) ? parse_symbol_fields
                                       : parse_sample_fields)(&cursor, segment, record);
    } else if (record->kind == NB_RECORD_HEADER) {
        parse_type_names(&cursor, &record->codes);
    } else if (record->kind == NB_RECORD_BACKLOG && nb_cursor_left(&cursor) > 0) {
        parse_spending(&cursor, &record->spending);
    }
    return !cursor.failed;
}
