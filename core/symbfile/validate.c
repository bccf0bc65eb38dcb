#include "symbfile/validate.h"

#include "base/text.h"
#include "compress/zstd.h"
#include "symbfile/format.h"

#include <inttypes.h>
#include <pb_decode.h>
#include <string.h>

#define WINDOW_LOG_LIMIT 25 /* 32 MiB of zstd history, which bounds the heap */
#define TEXT_LIMIT (64 * NB_KIB)

struct validator {
    struct nb_source source;
    uint64_t source_offset;
    ZSTD_DCtx *zstd;
    ZSTD_inBuffer input;
    ZSTD_outBuffer output;
    size_t taken;     /* bytes of the output that have been read */
    bool is_midframe; /* zstd expects more input */
    uint64_t room;    /* bytes of output that are still allowed */

    const char *problem; /* the first that was found */
    struct nb_symbfile_summary *summary;
    uint64_t string_count;

    uint8_t compressed[8 * NB_KIB], plain[16 * NB_KIB];
    char text[TEXT_LIMIT + 1];
};

static bool reject(struct validator *self, const char *problem)
{
    self->problem = self->problem ? self->problem : problem;
    return false;
}

/* ---- The stream ---- */

/* Decompresses more bytes if all have been read. Returns false at the end, or on a problem. */
static bool has_more(struct validator *self)
{
    while (self->taken == self->output.pos && !self->problem) {
        bool may_hold_output = self->is_midframe && self->output.pos == self->output.size;
        if (self->input.pos == self->input.size && !may_hold_output) {
            self->input = (ZSTD_inBuffer){self->compressed, 0, 0};
            self->input.size = self->source.read(self->source.context, self->source_offset,
                                                 self->compressed, sizeof(self->compressed));
            self->source_offset += self->input.size;
            if (self->input.size == 0)
                return self->is_midframe && reject(self, "it is cut short");
        }
        self->taken = self->output.pos = 0;
        size_t left = ZSTD_decompressStream(self->zstd, &self->output, &self->input);
        if (ZSTD_isError(left))
            return reject(self, "it is not a sound zstd stream with a window of at most 32 MiB");
        self->is_midframe = left > 0;
        self->summary->is_too_large = self->output.pos > self->room;
        if (self->summary->is_too_large)
            return reject(self, "it is too large when decompressed");
        self->room -= self->output.pos;
    }
    return !self->problem;
}

static bool read_decompressed(pb_istream_t *stream, pb_byte_t *bytes, size_t size)
{
    struct validator *self = stream->state;
    for (size_t part; size > 0; bytes += part, size -= part) {
        if (!has_more(self))
            return reject(self, "it is cut short");
        part = NB_MIN(size, self->output.pos - self->taken);
        memcpy(bytes, self->plain + self->taken, part);
        self->taken += part;
    }
    return true;
}

/* ---- Messages ---- */

/* One protobuf field: a varint in `value`, or length-delimited bytes still to be read in `body`. */
struct field {
    uint32_t number;
    bool is_bytes;
    uint64_t value;
    pb_istream_t body;
};

typedef bool field_reader(struct validator *self, struct field *field, void *context);

static bool read_message(struct validator *self, pb_istream_t *stream, field_reader *read,
                         void *context)
{
    while (stream->bytes_left > 0) {
        struct field field = {0};
        pb_wire_type_t type;
        bool eof;
        if (!pb_decode_tag(stream, &type, &field.number, &eof) || field.number == 0)
            return false;
        field.is_bytes = type == PB_WT_STRING;
        bool is_valid = field.is_bytes
                            ? pb_make_string_substream(stream, &field.body) &&
                                  read(self, &field, context) &&
                                  pb_close_string_substream(stream, &field.body)
                            : type == PB_WT_VARINT && pb_decode_varint(stream, &field.value) &&
                                  read(self, &field, context);
        if (!is_valid)
            return false;
    }
    return true;
}

static bool read_text(struct validator *self, struct field *field)
{
    size_t size = field->body.bytes_left;
    if (size > TEXT_LIMIT)
        return reject(self, "a name is over 64 KiB long");
    if (!field->is_bytes || !pb_read(&field->body, (pb_byte_t *)self->text, size))
        return false;
    self->text[size] = '\0';
    return (strlen(self->text) == size && nb_text_is_clean(self->text)) ||
           reject(self, "a name is not printable UTF-8");
}

static bool read_string(struct validator *self, struct field *field, void *context)
{
    (void)context;
    self->string_count += field->number == 1;
    return field->number != 1 || read_text(self, field);
}

/* Counts the offsets and the line numbers, packed or not. */
static bool read_lines(struct validator *self, struct field *field, void *context)
{
    (void)self;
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

static bool read_range_field(struct validator *self, struct field *field, void *context)
{
    struct range *range = context;
    range->has_function |=
        field->number == NB_FIELD_FUNCTION || field->number == NB_FIELD_FUNCTION_INDEX;
    range->has_start |= field->number == NB_FIELD_START ||
                        (field->number == NB_FIELD_START_DELTA && self->summary->ranges > 0);
    switch (field->number) {
    case NB_FIELD_FUNCTION:
    case NB_FIELD_FILE:
    case NB_FIELD_CALL_FILE:
        return read_text(self, field);
    case NB_FIELD_FUNCTION_INDEX:
    case NB_FIELD_FILE_INDEX:
    case NB_FIELD_CALL_FILE_INDEX:
        return !field->is_bytes &&
               (field->value < self->string_count || reject(self, "it refers to a missing string"));
    case NB_FIELD_LINES:
        return field->is_bytes && read_message(self, &field->body, read_lines, range->line_counts);
    case NB_FIELD_DEPTH:
        range->depth = field->value;
        return !field->is_bytes;
    default:
        return !field->is_bytes || field->number > NB_FIELD_START;
    }
}

static bool read_range(struct validator *self, pb_istream_t *body)
{
    struct range range = {0};
    if (!read_message(self, body, read_range_field, &range))
        return false;
    if (!range.has_start || !range.has_function)
        return reject(self, "a range lacks its start or its function");
    if (range.line_counts[0] != range.line_counts[1])
        return reject(self, "a range's offsets and lines differ in number");
    self->summary->ranges++;
    self->summary->functions += range.depth == 0;
    self->summary->lines += range.line_counts[0];
    return true;
}

static bool read_record(struct validator *self, pb_istream_t *stream, bool is_first)
{
    uint32_t size;
    uint32_t kind;
    if (!pb_decode_varint32(stream, &size) || !pb_decode_varint32(stream, &kind))
        return false;
    pb_istream_t body = *stream;
    body.bytes_left = size;
    if (is_first != (kind == NB_SYMBFILE_HEADER))
        return reject(self, "its header is missing or repeated");
    if (kind == NB_SYMBFILE_RANGE)
        return read_range(self, &body);
    if (kind == NB_SYMBFILE_HEADER)
        return pb_read(&body, NULL, size);
    self->string_count = 0;
    return kind == NB_SYMBFILE_STRINGS
               ? read_message(self, &body, read_string, NULL)
               : reject(self, "it has records other than ranges and strings");
}

static bool read_file(struct validator *self)
{
    pb_istream_t stream = {.callback = read_decompressed, .state = self, .bytes_left = SIZE_MAX};
    pb_byte_t magic[sizeof(NB_SYMBFILE_MAGIC) - 1];
    if (!pb_read(&stream, magic, sizeof(magic)) ||
        memcmp(magic, NB_SYMBFILE_MAGIC, sizeof(magic)) != 0)
        return reject(self, "it does not start with '" NB_SYMBFILE_MAGIC "'");
    for (bool is_first = true; has_more(self); is_first = false) {
        if (!read_record(self, &stream, is_first))
            return reject(self, "a record is malformed");
    }
    self->summary->is_empty = !self->problem && self->summary->functions == 0;
    return self->summary->is_empty ? reject(self, "it has no functions") : !self->problem;
}

bool nb_symbfile_validate(struct nb_source source, uint64_t size_limit,
                          struct nb_symbfile_summary *summary, struct nb_error *error)
{
    *summary = (struct nb_symbfile_summary){0};
    struct validator self = {.source = source,
                             .zstd = nb_zstd_new_decompressor(WINDOW_LOG_LIMIT),
                             .room = size_limit,
                             .summary = summary};
    if (!self.zstd)
        return NB_FAIL(error, "there is no memory to read a symbfile");
    self.output = (ZSTD_outBuffer){self.plain, sizeof(self.plain), 0};
    bool is_valid = read_file(&self);
    ZSTD_freeDCtx(self.zstd);
    return is_valid || NB_FAIL(error, "not a usable symbfile, after %" PRIu64 " ranges: %s",
                               summary->ranges, self.problem);
}
