#include "symdb/format/segment_header.h"

#include "base/text.h"
#include "os/clock.h"
#include "os/file.h"
#include "os/random.h"

struct nb_boot nb_boot_current(void)
{
    struct nb_boot boot = {0};
    struct nb_lines lines;
    size_t digits = 0;
    if (nb_lines_open(&lines, "/proc/sys/kernel/random/boot_id")) {
        for (const char *at = nb_lines_next(&lines); at && *at && digits < 2 * sizeof(boot.id);
             at++) {
            if (*at != '-') {
                boot.id[digits / 2] = (uint8_t)(boot.id[digits / 2] << 4 | nb_text_digit(*at));
                digits++;
            }
        }
        nb_lines_close(&lines);
    }
    if (digits < 2 * sizeof(boot.id)) /* with no boot id, each run counts as a new boot */
        nb_random_fill(boot.id, sizeof(boot.id));
    return nb_boot_now(boot);
}

struct nb_boot nb_boot_now(struct nb_boot boot)
{
    boot.clock_ms = (uint64_t)((int64_t)nb_clock_to_wall_ns(0) / (int64_t)NB_NS_PER_MS);
    boot.is_dated = nb_clock_is_set();
    return boot;
}

bool nb_segment_header_can_hold(const struct nb_label *labels, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += strlen(labels[i].key) + strlen(labels[i].value) + 2;
    return count <= NB_STORED_LABEL_LIMIT && size <= NB_STORED_LABEL_BYTES;
}

void nb_segment_header_put(const struct nb_segment_header *header, const struct nb_segment *segment,
                           struct nb_writer *out)
{
    nb_writer_put(out, header->id, sizeof(header->id));
    nb_writer_put(out, header->boot.id, sizeof(header->boot.id));
    nb_writer_le(out, header->boot.clock_ms, sizeof(header->boot.clock_ms));
    nb_writer_uleb(out, header->boot.is_dated);
    nb_writer_uleb(out, header->period_ns);
    nb_writer_uleb(out, header->heap_period_bytes);
    for (size_t code = 0; code < segment->codes.count; code++)
        nb_writer_uleb(out, header->first_batches[segment->codes.types[code]]);
    nb_writer_uleb(out, header->label_count);
    for (size_t i = 0; i < header->label_count; i++) {
        nb_writer_string(out, header->labels[i].key);
        nb_writer_string(out, header->labels[i].value);
    }
}

static const char *copy_text(struct nb_cursor *cursor, struct nb_writer *storage)
{
    const char *text = (const char *)storage->bytes + storage->size;
    nb_writer_string(storage, nb_parse_text(cursor));
    return text;
}

bool nb_segment_header_parse(struct nb_segment_header *header, const struct nb_segment *segment,
                             struct nb_cursor *cursor)
{
    struct nb_writer storage = nb_writer_over(header->text, sizeof(header->text));
    nb_cursor_read(cursor, header->id, sizeof(header->id));
    nb_cursor_read(cursor, header->boot.id, sizeof(header->boot.id));
    header->boot.clock_ms = nb_cursor_le(cursor, sizeof(header->boot.clock_ms));
    header->boot.is_dated = nb_parse_number(cursor, 1);
    header->period_ns = nb_parse_number(cursor, NB_NS_PER_S);
    header->heap_period_bytes = nb_parse_number(cursor, UINT32_MAX);
    memset(header->first_batches, 0, sizeof(header->first_batches));
    for (size_t code = 0; code < segment->codes.count; code++)
        header->first_batches[segment->codes.types[code]] = nb_parse_number(cursor, UINT32_MAX);
    header->label_count = nb_parse_number(cursor, NB_STORED_LABEL_LIMIT);
    for (size_t i = 0; i < header->label_count; i++) {
        header->labels[i].key = copy_text(cursor, &storage);
        header->labels[i].value = copy_text(cursor, &storage);
    }
    return !cursor->failed && !storage.failed && header->period_ns > 0;
}
