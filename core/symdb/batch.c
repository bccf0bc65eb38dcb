#include "symdb/batch.h"

bool nb_batch_find(struct nb_reader *reader, uint32_t offset, struct nb_batch *batch)
{
    struct nb_record record = {.end = offset};
    *batch = (struct nb_batch){0};
    while (nb_reader_next(reader, record.end, &record)) {
        if (record.kind != NB_RECORD_SAMPLES)
            continue;
        if (batch->offset == 0)
            *batch = (struct nb_batch){
                record.offset,      0, record.type,     record.batch, record.start_ms,
                record.duration_ms, 0, record.is_coarse};
        if (record.type != batch->type || record.batch != batch->number ||
            record.duration_ms != batch->duration_ms)
            break;
        batch->end = record.end;
        batch->samples += record.count;
    }
    return batch->offset != 0;
}

/* Advances `record` to the slice's next record of samples that starts before `end`. */
static bool next_in_slice(struct nb_reader *reader, uint32_t end, struct nb_slice slice,
                          struct nb_record *record)
{
    while (record->end < end && nb_reader_next(reader, record->end, record)) {
        if (record->kind == NB_RECORD_SAMPLES && record->offset < end &&
            (!slice.service || strcmp(slice.service, record->service) == 0))
            return true;
    }
    return false;
}

/* The records of the common partition come in a row, and their symbols are loaded once for all. */
void nb_batch_add(struct nb_loader *loader, const struct nb_batch *batch, struct nb_slice slice)
{
    struct nb_record record = {.end = batch->offset};
    while (next_in_slice(loader->reader, batch->end, slice, &record)) {
        const struct nb_record first = record;
        uint32_t end;
        do {
            nb_loader_want_used(loader, &record, slice.from_ms, slice.to_ms);
            end = record.end;
        } while (next_in_slice(loader->reader, batch->end, slice, &record) &&
                 record.key == first.key && record.symbols == first.symbols);
        nb_loader_load_wanted(loader, &first);
        record = first;
        do
            nb_loader_load_samples(loader, &record, slice.from_ms, slice.to_ms);
        while (next_in_slice(loader->reader, end, slice, &record));
    }
}

void nb_batch_load(struct nb_loader *loader, const struct nb_batch *batch, struct nb_slice slice)
{
    nb_loader_clear_profile(loader);
    nb_batch_add(loader, batch, slice);
    if (loader->overflowed) {
        nb_string_table_clear(loader->profile->string_table);
        nb_loader_clear_profile(loader);
        nb_batch_add(loader, batch, slice);
    }
    nb_profile_sort(loader->profile);
    if (loader->options.rename)
        loader->options.rename(loader->options.context, loader->profile, 0);
    if (loader->options.filter && loader->options.filter->narrow)
        loader->options.filter->narrow(loader->options.filter->context, loader->profile);
}

void nb_batch_id(const struct nb_batch *batch, const struct nb_segment_header *header,
                 uint8_t id[16])
{
    uint64_t own = (uint64_t)batch->type << 32 | batch->number;
    memcpy(id, header->id, sizeof(header->id));
    for (size_t i = 0; i < sizeof(own); i++)
        id[4 + i] ^= (uint8_t)(own >> 8 * i);
}
