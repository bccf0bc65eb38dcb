#include "symdb/verify.h"

#include "symdb/backlog.h"
#include "symdb/directory.h"
#include "symdb/samples.h"
#include "symdb/symbol.h"

#include <errno.h>

static bool samples_add_up(const struct nb_record *record, struct nb_cursor *payload)
{
    struct nb_samples_coder coder = {0};
    uint32_t count = 0;
    for (struct nb_sample sample; nb_samples_take(&coder, record, payload, &sample);)
        count += sample.count;
    return count == record->count;
}

static bool decode(const struct nb_record *record, struct nb_cursor *payload)
{
    union {
        struct nb_provenance provenance;
        struct nb_backlog backlog;
        struct nb_directory directory;
    } it;
    struct nb_symbol_coder coder = {.id = record->first};
    switch (record->kind) {
    case NB_HOLDS_PROVENANCE:
        return nb_provenance_take(&it.provenance, payload);
    case NB_HOLDS_BACKLOG:
        return nb_backlog_take(&it.backlog, payload);
    case NB_HOLDS_DIRECTORY:
        nb_directory_clear(&it.directory);
        nb_directory_take(&it.directory, payload);
        return true;
    case NB_HOLDS_SAMPLES:
        return samples_add_up(record, payload);
    default:
        for (uint32_t i = 0; i < record->count; i++)
            nb_symbol_take(&coder, record->kind, payload);
        return true;
    }
}

static void verify_segment(struct nb_reader *reader, struct nb_verified *verified)
{
    struct nb_record record = {.end = NB_FIRST_RECORD};
    nb_reader_check_first_line(reader);
    while (nb_reader_from(reader, record.end, &record)) {
        struct nb_cursor payload = nb_reader_payload(reader, &record);
        bool is_sound = decode(&record, &payload) && nb_cursor_left(&payload) == 0;
        payload.failed |= !is_sound;
        if (!nb_reader_judge(reader, &record, &payload))
            continue;
        verified->records++;
        verified->samples += record.kind == NB_HOLDS_SAMPLES ? record.count : 0;
    }
    verified->segments++;
    verified->bytes += reader->size;
}

struct nb_verified nb_verify(struct nb_reader *reader)
{
    struct nb_verified verified = {0};
    for (uint32_t number = 0; (number = nb_folder_after(reader->folder, number));) {
        uint32_t before = nb_folder_before(reader->folder, number);
        if (before != 0 && before + 1 < number) /* only the oldest is ever removed */
            nb_reader_report_segment(reader, before + 1, ENOENT);
        if (nb_reader_open(reader, number))
            verify_segment(reader, &verified);
    }
    nb_reader_close(reader);
    return verified;
}
