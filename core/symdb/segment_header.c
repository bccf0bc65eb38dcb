#include "symdb/segment_header.h"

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
    if (digits < 2 * sizeof(boot.id)) /* each run then passes for a boot */
        nb_random_fill(boot.id, sizeof(boot.id));
    return nb_boot_now(boot);
}

struct nb_boot nb_boot_now(struct nb_boot boot)
{
    boot.clock_ms = (uint64_t)((int64_t)nb_clock_to_wall_ns(0) / (int64_t)NB_NS_PER_MS);
    boot.is_dated = nb_clock_is_set();
    return boot;
}

static size_t size_of(struct nb_label label)
{
    return strlen(label.key) + strlen(label.value) + 2;
}

bool nb_provenance_can_hold(const struct nb_label *labels, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += size_of(labels[i]);
    return count <= NB_STORED_LABEL_LIMIT && size <= NB_STORED_LABEL_BYTES;
}

void nb_provenance_put(const struct nb_provenance *provenance, struct nb_pen *pen)
{
    nb_pen_put(pen, provenance->id, sizeof(provenance->id));
    nb_pen_put(pen, provenance->boot.id, sizeof(provenance->boot.id));
    nb_pen_le(pen, provenance->boot.clock_ms, sizeof(provenance->boot.clock_ms));
    nb_pen_uleb(pen, provenance->boot.is_dated);
    nb_pen_uleb(pen, provenance->period_ns);
    nb_pen_uleb(pen, provenance->heap_period_bytes);
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        nb_pen_uleb(pen, provenance->first_batches[type]);
    nb_pen_uleb(pen, provenance->label_count);
    for (size_t i = 0; i < provenance->label_count; i++) {
        nb_pen_text(pen, provenance->labels[i].key);
        nb_pen_text(pen, provenance->labels[i].value);
    }
}

static const char *keep_text(struct nb_cursor *cursor, struct nb_pen *kept)
{
    const char *text = (const char *)kept->bytes + kept->size;
    nb_pen_text(kept, nb_take_text(cursor));
    return text;
}

bool nb_provenance_take(struct nb_provenance *provenance, struct nb_cursor *cursor)
{
    struct nb_pen kept = nb_pen_over(provenance->text, sizeof(provenance->text));
    nb_cursor_read(cursor, provenance->id, sizeof(provenance->id));
    nb_cursor_read(cursor, provenance->boot.id, sizeof(provenance->boot.id));
    provenance->boot.clock_ms = nb_cursor_le(cursor, sizeof(provenance->boot.clock_ms));
    provenance->boot.is_dated = nb_take_number(cursor, 1);
    provenance->period_ns = nb_take_number(cursor, NB_NS_PER_S);
    provenance->heap_period_bytes = nb_take_number(cursor, UINT32_MAX);
    for (size_t type = 0; type < NB_TYPE_COUNT; type++)
        provenance->first_batches[type] = nb_take_number(cursor, UINT32_MAX);
    provenance->label_count = nb_take_number(cursor, NB_STORED_LABEL_LIMIT);
    for (size_t i = 0; i < provenance->label_count; i++) {
        provenance->labels[i].key = keep_text(cursor, &kept);
        provenance->labels[i].value = keep_text(cursor, &kept);
    }
    return !cursor->failed && !kept.failed && provenance->period_ns > 0;
}
