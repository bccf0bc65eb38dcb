#include "symdb/segment_reader.h"

#include "base/log.h"
#include "os/file.h"

#include <errno.h>
#include <sys/stat.h>
#include <zlib.h>

/* In bytes: the first read of a head, which covers most heads; and each read of a search. */
#define USUAL_HEAD_SIZE 48
#define SEARCH_SIZE 256

/* Damage at a segment's end up to this size, one file-system block, is put down to a power cut. */
#define STALE_TAIL_LIMIT (4 * NB_KIB)

/* In bytes, and far beyond any segment that is written. It keeps sums of offsets within 32 bits. */
#define SEGMENT_LIMIT (1024 * NB_MIB)

void nb_reader_init(struct nb_reader *reader, const struct nb_folder *folder,
                    struct nb_codec *codec, uint32_t log_limit)
{
    *reader = (struct nb_reader){folder, .codec = codec, .fd = -1, .log_limit = log_limit};
}

static uint32_t current_size(const struct nb_reader *reader)
{
    struct stat status;
    return fstat(reader->fd, &status) == 0
               ? (uint32_t)NB_MIN((uint64_t)status.st_size, SEGMENT_LIMIT)
               : 0;
}

/* Counts a damaged place, unless it was counted recently. Returns whether to log it. */
static bool count_damage(struct nb_reader *reader, uint32_t offset)
{
    uint64_t place = (uint64_t)reader->segment.number << 32 | offset;
    for (size_t i = 0; i < NB_COUNT(reader->recent_damage); i++) {
        if (reader->recent_damage[i] == place)
            return false;
    }
    reader->recent_damage[reader->damaged++ % NB_COUNT(reader->recent_damage)] = place;
    return reader->damaged <= reader->log_limit && !reader->ram;
}

void nb_reader_report_segment(struct nb_reader *reader, uint32_t number, int cause)
{
    reader->segment.number = number;
    if (count_damage(reader, 0))
        nb_log("%s/%s cannot be read, and is left out: %s", reader->folder->path,
               nb_segment_name(number).text, nb_file_strerror(cause));
}

void nb_reader_report_missing_end(struct nb_reader *reader, uint32_t number)
{
    reader->segment.number = number;
    if (count_damage(reader, NB_NONE))
        nb_log("%s/%s has lost its end: the next segment follows batches that are not there",
               reader->folder->path, nb_segment_name(number).text);
}

uint32_t nb_reader_next_segment(const struct nb_reader *reader, uint32_t number)
{
    const struct nb_ram_segments *ram = reader->ram;
    if (!ram && NB_WITH_STORE)
        return nb_folder_after(reader->folder, number);
    number = NB_MAX(number + 1, ram->first.number);
    return number - ram->first.number < ram->count ? number : 0;
}

void nb_reader_close(struct nb_reader *reader)
{
    nb_close(&reader->fd);
}

/* Returns whether the blocks hold these bytes of the segment. */
static bool read_blocks(struct nb_reader *reader, uint32_t offset, size_t size)
{
    struct nb_segment_blocks *blocks = reader->blocks;
    if (!blocks || (uint64_t)offset + size > NB_MIN(sizeof(blocks->bytes), reader->size))
        return false;
    for (uint32_t start = offset - offset % NB_SEGMENT_BLOCK_SIZE; start < offset + size;
         start += NB_SEGMENT_BLOCK_SIZE) {
        const size_t length = NB_MIN(NB_SEGMENT_BLOCK_SIZE, reader->size - start);
        bool *is_read = &blocks->is_read[start / NB_SEGMENT_BLOCK_SIZE];
        if (!*is_read &&
            nb_file_read_at(reader->fd, start, blocks->bytes + start, length) != length)
            return false;
        *is_read = true;
    }
    return true;
}

static bool read_at(struct nb_reader *reader, uint32_t offset, uint8_t *bytes, size_t size)
{
    size_t got = NB_MIN(size, reader->size - NB_MIN(offset, reader->size));
    if (reader->ram)
        memcpy(bytes, reader->bytes + offset, got);
    else if (read_blocks(reader, offset, size))
        memcpy(bytes, reader->blocks->bytes + offset, size);
    else
        got = nb_file_read_at(reader->fd, offset, bytes, size);
    reader->bytes_read += got;
    return got == size;
}

static void report_damage(struct nb_reader *reader, uint32_t offset, uint32_t end,
                          const char *state)
{
    if (count_damage(reader, offset))
        nb_log("%s/%s: %u bytes at offset %u are %s, and are left out", reader->folder->path,
               nb_segment_name(reader->segment.number).text, end - offset, offset, state);
}

/* ---- Heads ---- */

bool nb_reader_head_at(struct nb_reader *reader, uint32_t offset, struct nb_record *record)
{
    uint8_t bytes[NB_HEAD_LIMIT];
    if (offset < NB_FIRST_RECORD || offset >= reader->size)
        return false;
    size_t got = NB_MIN(USUAL_HEAD_SIZE, reader->size - offset);
    size_t size = read_at(reader, offset, bytes, got) ? nb_record_head_size(bytes, got) : 0;
    return size > 0 &&
           (size <= got || read_at(reader, offset + (uint32_t)got, bytes + got, size - got)) &&
           nb_record_parse_head(record, &reader->segment, offset, bytes, size) &&
           record->end <= reader->size;
}

/* Searches `size` bytes for the first valid head; or, unless `limit` is NB_NONE, for the last whose
 * record ends by `limit`. */
static bool search_range(struct nb_reader *reader, uint32_t offset, uint32_t size, uint32_t limit,
                         struct nb_record *record)
{
    uint8_t bytes[SEARCH_SIZE];
    if (!read_at(reader, offset, bytes, size))
        return false;
    for (uint32_t n = 0; n < size; n++) {
        uint32_t i = limit == NB_NONE ? n : size - 1 - n;
        if (bytes[i] == NB_RECORD_START_BYTE && nb_reader_head_at(reader, offset + i, record) &&
            record->end <= limit)
            return true;
    }
    return false;
}

static bool find_head(struct nb_reader *reader, uint32_t offset, struct nb_record *record)
{
    bool found = nb_reader_head_at(reader, offset, record);
    for (uint32_t at = offset; !found && at < reader->size; at += SEARCH_SIZE)
        found = search_range(reader, at, NB_MIN(SEARCH_SIZE, reader->size - at), NB_NONE, record);
    return found;
}

/* ---- Opening a segment ---- */

/* Finds the segment's version by trying each on the checksums, as the first line may be damaged.
 * Then takes the list of types from the first header record. */
static void detect_format(struct nb_reader *reader)
{
    struct nb_record record;
    bool found = false;
    for (int may_search = 0; may_search < 2 && !found; may_search++) {
        for (uint8_t version = NB_SYMDB_VERSION; version > 0 && !found; version--) {
            reader->segment = nb_segment_of(reader->segment.number, version, 0);
            found = (may_search ? find_head : nb_reader_head_at)(reader, NB_FIRST_RECORD, &record);
        }
    }
    while (found && reader->segment.version > 1 && record.kind != NB_RECORD_HEADER)
        found = find_head(reader, record.end, &record);
    if (found && reader->segment.version > 1)
        reader->segment.codes = record.codes;
}

static bool open_in_ram(struct nb_reader *reader, uint32_t number)
{
    const struct nb_ram_segments *ram = reader->ram;
    const uint32_t index = number - ram->first.number;
    if (index >= ram->count)
        return false;
    reader->segment = ram->first;
    reader->segment.number = number;
    reader->bytes = ram->bytes + ram->starts[index];
    reader->size = ram->starts[index + 1] - ram->starts[index];
    return true;
}

bool nb_reader_open(struct nb_reader *reader, uint32_t number)
{
    nb_reader_close(reader);
    reader->reported_tail = NB_NONE;
    if (reader->ram || !NB_WITH_STORE)
        return open_in_ram(reader, number);
    reader->segment.number = number;
    reader->fd = nb_folder_open_segment(reader->folder, number);
    if (reader->fd < 0 && errno != ENOENT)
        nb_reader_report_segment(reader, number, errno);
    reader->size = current_size(reader);
    if (reader->blocks)
        memset(reader->blocks->is_read, 0, sizeof(reader->blocks->is_read));
    detect_format(reader);
    return reader->fd >= 0;
}

/* ---- Torn tails: a power cut leaves a segment short, or ending in zeros or stale bytes ---- */

static bool ends_in_zeros(struct nb_reader *reader)
{
    uint32_t last = 1;
    return read_at(reader, reader->size - sizeof(last), (uint8_t *)&last, sizeof(last)) &&
           last == 0;
}

static bool starts_a_cut_record(struct nb_reader *reader, uint32_t offset)
{
    struct nb_record record = {.end = 0};
    return !nb_reader_head_at(reader, offset, &record) && record.end > reader->size;
}

/* Reports damage that runs from `offset` to the segment's end. */
static void report_tail(struct nb_reader *reader, uint32_t offset)
{
    const uint64_t damaged = reader->damaged;
    const bool is_torn = reader->size - offset <= STALE_TAIL_LIMIT || ends_in_zeros(reader) ||
                         starts_a_cut_record(reader, offset);
    if (current_size(reader) != reader->size || offset >= reader->reported_tail)
        return; /* the segment is being written, or this tail has already been reported */
    reader->reported_tail = offset;
    report_damage(reader, offset, reader->size, is_torn ? "torn" : "corrupt");
    reader->torn += is_torn ? reader->damaged - damaged : 0;
}

/* Whether the segment ends in a payload with a valid checksum, which starts within a head's length
 * after `offset`. If so, the record was written whole and its head was damaged later. */
static bool ends_in_whole_payload(struct nb_reader *reader, uint32_t offset)
{
    uint8_t bytes[SEARCH_SIZE] = {0};
    const uint32_t end = reader->size - NB_CHECKSUM_SIZE;
    if (reader->size - offset > NB_RECORD_SIZE_LIMIT || reader->size - offset < NB_CHECKSUM_SIZE ||
        !read_at(reader, end, bytes, NB_CHECKSUM_SIZE))
        return false;
    const uint32_t stored = (uint32_t)nb_little_endian(bytes, NB_CHECKSUM_SIZE);
    for (uint32_t start = offset + 1; start <= NB_MIN(offset + USUAL_HEAD_SIZE, end); start++) {
        uint32_t sum = nb_record_checksum(&reader->segment, start, bytes, 0);
        for (uint32_t at = start, size; at < end; at += size) {
            size = NB_MIN(SEARCH_SIZE, end - at);
            sum = read_at(reader, at, bytes, size) ? (uint32_t)crc32(sum, bytes, size) : 0;
        }
        if (sum == stored)
            return true;
    }
    return false;
}

static void report_gap(struct nb_reader *reader, uint32_t offset, uint32_t end)
{
    if (offset < end && (end < reader->size || ends_in_whole_payload(reader, offset)))
        report_damage(reader, offset, end, "corrupt");
    else if (offset < end)
        report_tail(reader, offset);
}

static bool has_head_from(struct nb_reader *reader, uint32_t offset)
{
    return find_head(reader, offset, &(struct nb_record){0});
}

/* Whether a power cut can explain why this record's payload is invalid. */
static bool is_torn(struct nb_reader *reader, const struct nb_record *record)
{
    return record->end < reader->size ? !has_head_from(reader, record->end) : ends_in_zeros(reader);
}

void nb_reader_check_first_line(struct nb_reader *reader)
{
    char expected[] = NB_SYMDB_FIRST_LINE;
    char line[NB_FIRST_RECORD] = {0};
    const bool is_whole = read_at(reader, 0, (uint8_t *)line, sizeof(line));
    const bool has_records = has_head_from(reader, NB_FIRST_RECORD);
    char *version = &expected[strlen(NB_SYMDB_MAGIC)];
    *version = (char)(has_records ? '0' + reader->segment.version : line[version - expected]);
    if (is_whole && *version && memcmp(line, expected, sizeof(line)) == 0)
        return;
    if (memcmp(line, expected, strnlen(line, sizeof(line))) != 0 || has_records)
        report_damage(reader, 0, NB_FIRST_RECORD, "corrupt");
    else if (reader->size > 0 && reader->size <= NB_FIRST_RECORD)
        report_tail(reader, 0);
}

/* ---- From record to record ---- */

bool nb_reader_next(struct nb_reader *reader, uint32_t offset, struct nb_record *record)
{
    bool found = find_head(reader, offset, record);
    report_gap(reader, offset, found ? record->offset : reader->size);
    return found;
}

static bool search_back(struct nb_reader *reader, uint32_t offset, struct nb_record *record)
{
    for (uint32_t at = offset; at > NB_FIRST_RECORD;) {
        uint32_t size = NB_MIN(SEARCH_SIZE, at - NB_FIRST_RECORD);
        at -= size;
        if (search_range(reader, at, size, offset, record))
            return true;
    }
    return false;
}

bool nb_reader_previous(struct nb_reader *reader, uint32_t offset, struct nb_record *record)
{
    bool found = search_back(reader, offset, record);
    report_gap(reader, found ? record->end : NB_FIRST_RECORD, offset);
    return found;
}

/* Follows `link` to the partition's previous record of samples if `first` is 0, and otherwise to
 * the generation's previous record of symbols, whose ids must be below `first`. */
static bool follow_chain(struct nb_reader *reader, struct nb_record *record, uint32_t link,
                         uint32_t first)
{
    const uint64_t key = record->key;
    const uint32_t generation = record->generation;
    if (link == 0)
        return false;
    bool found = nb_reader_head_at(reader, link, record);
    if (!found && nb_reader_next(reader, link, record))
        link = record->offset; /* search back from the end of the damage */
    for (found = found || nb_reader_previous(reader, link, record); found;
         found = nb_reader_previous(reader, record->offset, record)) {
        if (!nb_record_has_partition(record) || record->key != key)
            continue;
        if (first == 0 ? record->kind == NB_RECORD_SAMPLES : record->generation != generation)
            return first == 0;
        if (nb_record_has_symbols(record) && record->first + record->count <= first)
            return true;
    }
    return false;
}

bool nb_reader_follow_samples(struct nb_reader *reader, struct nb_record *record)
{
    return follow_chain(reader, record, record->previous, 0);
}

bool nb_reader_follow_symbols(struct nb_reader *reader, struct nb_record *record)
{
    return follow_chain(reader, record, record->symbols,
                        nb_record_has_symbols(record) ? record->first : NB_SYMBOL_LIMIT + 1);
}

/* ---- Payloads ---- */

struct nb_cursor nb_reader_payload(struct nb_reader *reader, const struct nb_record *record)
{
    struct nb_codec *codec = reader->codec;
    const size_t size = record->end - record->payload - NB_CHECKSUM_SIZE;
    const uint8_t *stored = reader->ram ? reader->bytes + record->payload : codec->stored;
    bool is_valid =
        (reader->ram || read_at(reader, record->payload, codec->stored, size + NB_CHECKSUM_SIZE)) &&
        nb_little_endian(stored + size, NB_CHECKSUM_SIZE) ==
            nb_record_checksum(&reader->segment, record->payload, stored, size);
    struct nb_cursor payload = nb_cursor_over(stored, size);
    if (is_valid && record->is_compressed) {
        struct nb_writer plain = nb_codec_writer(codec);
        is_valid = codec->decompress(codec->state, stored, size, &plain);
        payload = nb_cursor_over(plain.bytes, plain.size);
    }
    payload.failed = !is_valid;
    return payload;
}

bool nb_reader_check_payload(struct nb_reader *reader, const struct nb_record *record,
                             const struct nb_cursor *payload)
{
    if (payload->failed && is_torn(reader, record))
        report_tail(reader, record->offset);
    else if (payload->failed)
        report_damage(reader, record->offset, record->end, "corrupt");
    return !payload->failed;
}

bool nb_reader_header(struct nb_reader *reader, struct nb_segment_header *header)
{
    struct nb_record record = {.end = NB_FIRST_RECORD};
    bool has_samples = false;
    while (nb_reader_next(reader, record.end, &record)) {
        has_samples |= record.kind >= NB_RECORD_SAMPLES;
        if (record.kind != NB_RECORD_HEADER)
            continue;
        struct nb_cursor payload = nb_reader_payload(reader, &record);
        payload.failed = !nb_segment_header_parse(header, &reader->segment, &payload);
        if (nb_reader_check_payload(reader, &record, &payload))
            return true;
    }
    if (has_samples)
        report_damage(reader, 0, reader->size, "without their header");
    return false;
}

void nb_reader_correct_clock(struct nb_reader *reader, struct nb_boot *boot, struct nb_boot *cache)
{
    struct nb_segment_header later;
    struct nb_reader lookahead;
    nb_reader_init(&lookahead, reader->folder, reader->codec, 0);
    for (uint32_t number = reader->segment.number;
         !nb_boot_equals(boot, cache) && (number = nb_folder_after(reader->folder, number));) {
        if (!nb_reader_open(&lookahead, number) || !nb_reader_header(&lookahead, &later))
            continue;
        if (!nb_boot_equals(boot, &later.boot))
            break;
        if (later.boot.is_dated && nb_boot_has_stepped(boot, &later.boot))
            *boot = later.boot;
    }
    nb_reader_close(&lookahead);
    reader->bytes_read += lookahead.bytes_read;
    if (nb_boot_equals(boot, cache) && nb_boot_has_stepped(boot, cache))
        *boot = *cache;
    *cache = *boot;
}
