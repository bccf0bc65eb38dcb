#include "symbfile/validate.h"

#include "base/text.h"
#include "compress/zstd.h"
#include "symbfile/format.h"

#include <inttypes.h>
#include <pb_decode.h>
#include <string.h>

#define WINDOW_LOG_LIMIT 25
#define TEXT_LIMIT (64 * NB_KIB)

struct inspection {
    struct nb_source source;
    uint64_t source_offset;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer input;
    ZSTD_outBuffer output;
    size_t taken;     /* of the output */
    bool is_midframe; /* zstd expects more */
    uint64_t room;    /* for more output */

    const char *fault; /* the first */
    struct nb_symbfile_summary *summary;
    uint64_t string_count;

    uint8_t compressed[8 * NB_KIB], plain[16 * NB_KIB];
    char text[TEXT_LIMIT + 1];
};

static bool refuse(struct inspection *it, const char *fault)
{
    it->fault = it->fault ? it->fault : fault;
    return false;
}

/* ---- The stream ---- */

/* False at the end. */
static bool has_more(struct inspection *it)
{
    while (it->taken == it->output.pos && !it->fault) {
        bool may_hold_output = it->is_midframe && it->output.pos == it->output.size;
        if (it->input.pos == it->input.size && !may_hold_output) {
            it->input = (ZSTD_inBuffer){it->compressed, 0, 0};
            it->input.size = it->source.read(it->source.context, it->source_offset, it->compressed,
                                             sizeof(it->compressed));
            it->source_offset += it->input.size;
            if (it->input.size == 0)
                return it->is_midframe && refuse(it, "it is cut short");
        }
        it->taken = it->output.pos = 0;
        size_t left = ZSTD_decompressStream(it->zstd, &it->output, &it->input);
        if (ZSTD_isError(left))
            return refuse(it, "it is not a sound zstd stream with a window of at most 32 MiB");
        it->is_midframe = left > 0;
        it->summary->is_too_large = it->output.pos > it->room;
        if (it->summary->is_too_large)
            return refuse(it, "it is too large when decompressed");
        it->room -= it->output.pos;
    }
    return !it->fault;
}

static bool give(pb_istream_t *stream, pb_byte_t *bytes, size_t size)
{
    struct inspection *it = stream->state;
    for (size_t part; size > 0; bytes += part, size -= part) {
        if (!has_more(it))
            return refuse(it, "it is cut short");
        part = NB_MIN(size, it->output.pos - it->taken);
        memcpy(bytes, it->plain + it->taken, part);
        it->taken += part;
    }
    return true;
}

/* ---- Messages ---- */

/* One field. A number has been read; for bytes, `body` covers them. */
struct field {
    uint32_t number;
    bool is_bytes;
    uint64_t value;
    pb_istream_t body;
};

typedef bool field_reader(struct inspection *it, struct field *field, void *context);

static bool read_message(struct inspection *it, pb_istream_t *stream, field_reader *read,
                         void *context)
{
    while (stream->bytes_left > 0) {
        struct field field = {0};
        pb_wire_type_t type;
        bool eof;
        if (!pb_decode_tag(stream, &type, &field.number, &eof) || field.number == 0)
            return false;
        field.is_bytes = type == PB_WT_STRING;
        bool sound = field.is_bytes
                         ? pb_make_string_substream(stream, &field.body) &&
                               read(it, &field, context) &&
                               pb_close_string_substream(stream, &field.body)
                         : type == PB_WT_VARINT && pb_decode_varint(stream, &field.value) &&
                               read(it, &field, context);
        if (!sound)
            return false;
    }
    return true;
}

static bool read_text(struct inspection *it, struct field *field)
{
    size_t size = field->body.bytes_left;
    if (size > TEXT_LIMIT)
        return refuse(it, "a name is over 64 KiB long");
    if (!field->is_bytes || !pb_read(&field->body, (pb_byte_t *)it->text, size))
        return false;
    it->text[size] = '\0';
    return (strlen(it->text) == size && nb_text_is_clean(it->text)) ||
           refuse(it, "a name is not printable UTF-8");
}

static bool read_string(struct inspection *it, struct field *field, void *context)
{
    (void)context;
    it->string_count += field->number == 1;
    return field->number != 1 || read_text(it, field);
}

/* Counts the offsets and the line numbers, packed or not. */
static bool read_lines(struct inspection *it, struct field *field, void *context)
{
    (void)it;
    uint64_t *count = (uint64_t *)context + (field->number == NB_FIELD_NUMBERS);
    if (field->number > NB_FIELD_NUMBERS)
        return true;
    *count += !field->is_bytes;
    for (uint32_t value; field->is_bytes && field->body.bytes_left > 0; ++*count) {
        if (!pb_decode_varint32(&field->body, &value))
            return false;
    }
    return true;
}

struct range {
    bool has_start, has_function;
    uint64_t depth;
    uint64_t line_counts[2];
};

static bool read_range_field(struct inspection *it, struct field *field, void *context)
{
    struct range *range = context;
    range->has_function |=
        field->number == NB_FIELD_FUNCTION || field->number == NB_FIELD_FUNCTION_INDEX;
    range->has_start |= field->number == NB_FIELD_START ||
                        (field->number == NB_FIELD_START_DELTA && it->summary->ranges > 0);
    switch (field->number) {
    case NB_FIELD_FUNCTION:
    case NB_FIELD_FILE:
    case NB_FIELD_CALL_FILE:
        return read_text(it, field);
    case NB_FIELD_FUNCTION_INDEX:
    case NB_FIELD_FILE_INDEX:
    case NB_FIELD_CALL_FILE_INDEX:
        return !field->is_bytes &&
               (field->value < it->string_count || refuse(it, "it refers to a missing string"));
    case NB_FIELD_LINES:
        return field->is_bytes && read_message(it, &field->body, read_lines, range->line_counts);
    case NB_FIELD_DEPTH:
        range->depth = field->value;
        return !field->is_bytes;
    default:
        return !field->is_bytes || field->number > NB_FIELD_START;
    }
}

static bool read_range(struct inspection *it, pb_istream_t *body)
{
    struct range range = {0};
    if (!read_message(it, body, read_range_field, &range))
        return false;
    if (!range.has_start || !range.has_function)
        return refuse(it, "a range lacks its start or its function");
    if (range.line_counts[0] != range.line_counts[1])
        return refuse(it, "a range's offsets and lines differ in number");
    it->summary->ranges++;
    it->summary->functions += range.depth == 0;
    it->summary->lines += range.line_counts[0];
    return true;
}

static bool read_record(struct inspection *it, pb_istream_t *stream, bool is_first)
{
    uint32_t size;
    uint32_t kind;
    if (!pb_decode_varint32(stream, &size) || !pb_decode_varint32(stream, &kind))
        return false;
    pb_istream_t body = *stream;
    body.bytes_left = size;
    if (is_first != (kind == NB_SYMBFILE_HEADER))
        return refuse(it, "its header is missing or repeated");
    if (kind == NB_SYMBFILE_RANGE)
        return read_range(it, &body);
    if (kind == NB_SYMBFILE_HEADER)
        return pb_read(&body, NULL, size);
    it->string_count = 0;
    return kind == NB_SYMBFILE_STRINGS ? read_message(it, &body, read_string, NULL)
                                       : refuse(it, "it has records other than ranges and strings");
}

static bool read_file(struct inspection *it)
{
    pb_istream_t stream = {.callback = give, .state = it, .bytes_left = SIZE_MAX};
    pb_byte_t magic[sizeof(NB_SYMBFILE_MAGIC) - 1];
    if (!pb_read(&stream, magic, sizeof(magic)) ||
        memcmp(magic, NB_SYMBFILE_MAGIC, sizeof(magic)) != 0)
        return refuse(it, "it does not start with '" NB_SYMBFILE_MAGIC "'");
    for (bool is_first = true; has_more(it); is_first = false) {
        if (!read_record(it, &stream, is_first))
            return refuse(it, "a record is malformed");
    }
    it->summary->is_empty = !it->fault && it->summary->functions == 0;
    return it->summary->is_empty ? refuse(it, "it has no functions") : !it->fault;
}

bool nb_symbfile_validate(struct nb_source source, uint64_t size_limit,
                          struct nb_symbfile_summary *summary, struct nb_error *error)
{
    *summary = (struct nb_symbfile_summary){0};
    struct inspection it = {
        .source = source, .zstd = ZSTD_createDCtx(), .room = size_limit, .summary = summary};
    if (!it.zstd)
        return NB_FAIL(error, "there is no memory to read a symbfile");
    it.output = (ZSTD_outBuffer){it.plain, sizeof(it.plain), 0};
    ZSTD_DCtx_setParameter(it.zstd, ZSTD_d_windowLogMax, WINDOW_LOG_LIMIT);
    bool sound = read_file(&it);
    ZSTD_freeDCtx(it.zstd);
    return sound || NB_FAIL(error, "not a usable symbfile, after %" PRIu64 " ranges: %s",
                            summary->ranges, it.fault);
}
