/* nanobee store list: prints a row for each service and set of types of each boot. */
#include "base/timestamp.h"
#include "commands/store_command.h"

#include <inttypes.h>

#define ROW_LIMIT 4096

struct row {
    uint64_t key;
    uint32_t service; /* an id in the list's `names` */
    uint64_t samples, bytes;
    uint64_t common_samples; /* in the common partition, whose own row has their sum */
    uint64_t start_ms, end_ms;
};

struct list {
    struct nb_writer *writer;
    struct nb_table rows;
    struct nb_string_set names;
    struct nb_boot boot;
    int64_t boot_number;
};

/* Returns a row's bytes, with its part of the common partition's symbols. */
static uint64_t bytes_of(const struct list *list, const struct row *row)
{
    const uint64_t key = nb_common_key(nb_key_type(row->key));
    if (row->common_samples == 0 || row->key == key)
        return row->bytes;
    const struct row *common = nb_table_at(&list->rows, nb_table_find(&list->rows, &key));
    return row->bytes + (uint64_t)((double)common->bytes * (double)row->common_samples /
                                   (double)common->common_samples);
}

static void write_row(const struct list *list, const struct row *row)
{
    enum nb_type set = nb_key_type(row->key);
    uint64_t start_ms = nb_boot_wall_ms(&list->boot, row->start_ms);
    uint64_t end_ms = nb_boot_wall_ms(&list->boot, row->end_ms) + 999;
    nb_writer_format(list->writer, "%4" PRId64 "  %s  %s  %9" PRIu64 "  %9" PRIu64 "  %-7s  ",
                     list->boot_number, nb_timestamp_text(start_ms).text,
                     nb_timestamp_text(end_ms).text, row->samples, bytes_of(list, row),
                     nb_sample_types[set].set);
    nb_writer_text(list->writer, nb_string_set_at(&list->names, row->service));
    nb_writer_text(list->writer, "\n");
}

static void write_rows(struct list *list)
{
    for (uint32_t id = 0; id < list->rows.count; id++) {
        const struct row *row = nb_table_at(&list->rows, id);
        if (row->samples > 0)
            write_row(list, row);
    }
    nb_table_clear(&list->rows);
    nb_string_set_clear(&list->names);
}

static void add_record(struct list *list, const struct nb_record *record)
{
    const bool has_samples = record->kind == NB_RECORD_SAMPLES && !nb_type_is_wait(record->type);
    if (nb_table_room(&list->rows) < 2 ||
        nb_string_set_intern(&list->names, record->service) == NB_NONE)
        write_rows(list);
    struct row *row = nb_table_at(&list->rows, nb_table_intern(&list->rows, &record->key));
    if (has_samples && record->key == nb_common_key(record->type)) {
        const uint64_t key = nb_partition_key(record->service, record->type);
        row->common_samples += record->count;
        row = nb_table_at(&list->rows, nb_table_intern(&list->rows, &key));
        row->common_samples += record->count;
    }
    row->bytes += record->end - record->offset;
    if (!has_samples)
        return;
    row->service = nb_string_set_intern(&list->names, record->service);
    row->start_ms = row->samples ? NB_MIN(row->start_ms, record->start_ms) : record->start_ms;
    row->end_ms = NB_MAX(row->end_ms, record->start_ms + record->duration_ms);
    row->samples += record->count;
}

void nb_store_list(struct nb_store_command *command, struct nb_writer *writer)
{
    struct nb_reader *reader = &command->reader;
    struct nb_arena arena = nb_arena_split(&command->arena, NB_STORE_LIST_MEMORY);
    struct list list = {writer, .boot_number = -(int64_t)nb_count_boots(reader, NB_NONE, NULL)};
    struct nb_query all = {.boots_back = NB_NONE};
    struct nb_segment_iterator segments;
    nb_table_init(&list.rows, &arena, arena.left / 2, ROW_LIMIT, sizeof(struct row),
                  sizeof(uint64_t));
    nb_string_set_init(&list.names, &arena, arena.left, ROW_LIMIT, 32);
    nb_writer_format(writer, "boot  %-20s  %-20s  %9s  %9s  %-7s  service\n", "from", "to",
                     "samples", "bytes", "type");
    for (nb_segment_iterator_start(&segments, reader, &all, false);
         nb_segment_iterator_next(&segments);) {
        if (!nb_boot_equals(&list.boot, &segments.header.boot)) {
            write_rows(&list);
            list.boot = segments.header.boot;
            list.boot_number++;
        }
        for (struct nb_record it = {.end = NB_FIRST_RECORD}; nb_reader_next(reader, it.end, &it);) {
            if (nb_record_has_partition(&it))
                add_record(&list, &it);
        }
    }
    write_rows(&list);
}
