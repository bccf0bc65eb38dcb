#include "symdb/ram_spool.h"

/* The table of written symbols takes this fraction of the memory, within these bytes. */
#define DEDUP_FRACTION 7
#define LEAST_DEDUP_SIZE (6 * NB_KIB)
#define LARGEST_DEDUP_SIZE (512 * NB_KIB)

/* A segment ends once it takes this fraction of the buffer. Segments expire whole, but each
 * has to write its symbols again. */
#define SEGMENT_FRACTION 3

size_t nb_ram_spool_overhead(void)
{
    return nb_round_up(sizeof(struct nb_ram_spool), NB_ARENA_ALIGN) + LEAST_DEDUP_SIZE;
}

struct nb_ram_spool *nb_ram_spool_new(struct nb_arena *arena, struct nb_codec *codec,
                                      uint32_t types, uint64_t period_ns)
{
    struct nb_ram_spool *ram = nb_arena_take(arena, sizeof(*ram));
    struct nb_arena for_dedup = nb_arena_split(
        arena, NB_MIN(NB_MAX(arena->left / DEDUP_FRACTION, LEAST_DEDUP_SIZE), LARGEST_DEDUP_SIZE));
    nb_spool_init(&ram->spool, &for_dedup, codec, &ram->output);
    while (ram->time_shift < NB_TIME_SHIFT_LIMIT &&
           2 * NB_NS_PER_MS << ram->time_shift <= period_ns)
        ram->time_shift++;
    ram->spool.reader.ram = &ram->segments;
    ram->gauge.capacity = (uint32_t)arena->left;
    ram->segments = (struct nb_ram_segments){nb_arena_take(arena, arena->left),
                                             .first = nb_segment_of(1, NB_SYMDB_VERSION, types)};
    return ram;
}

static void remove_oldest(struct nb_ram_spool *ram)
{
    struct nb_ram_segments *segments = &ram->segments;
    const uint32_t size = segments->starts[1];
    nb_spool_expire_segment(&ram->spool, segments->first.number);
    memmove(segments->bytes, segments->bytes + size, nb_ram_spool_used_bytes(ram) - size);
    for (uint32_t i = 0; i < segments->count; i++)
        segments->starts[i] = segments->starts[i + 1] - size;
    segments->first.number++;
    segments->count--;
    ram->is_segment_open &= segments->count > 0;
}

void nb_ram_spool_remove_before(struct nb_ram_spool *ram, uint32_t number)
{
    while (ram->segments.count > 0 && ram->segments.first.number < number)
        remove_oldest(ram);
}

/* Writes the batch in at most `room` bytes, or leaves the segments as they were. */
static bool append(struct nb_ram_spool *ram, const struct nb_profile *profile, size_t room)
{
    struct nb_ram_segments *segments = &ram->segments;
    struct nb_encoder *encoder = &ram->spool.encoder;
    const uint32_t used = nb_ram_spool_used_bytes(ram);
    const uint32_t index = segments->count - ram->is_segment_open;
    if (index == NB_RAM_SEGMENT_LIMIT)
        return false;
    ram->output = nb_writer_over(segments->bytes + used, room);
    ram->output.drained = used - segments->starts[index];
    if (!ram->is_segment_open) {
        nb_encoder_clear(encoder);
        encoder->segment = segments->first;
        encoder->segment.number += index;
        nb_writer_text(&ram->output, NB_SYMDB_FIRST_LINE);
    }
    encoder->time_shift = segments->count > 0 ? ram->time_shift : 0;
    nb_encoder_put(encoder, profile, ram->spool.backlog.types[profile->type].next);

    /* A failure ends the segment, since the encoder remembers symbols that were not written. */
    ram->is_segment_open = !ram->output.failed &&
                           nb_writer_offset(&ram->output) < ram->gauge.capacity / SEGMENT_FRACTION;
    if (ram->output.failed)
        return false;
    segments->count = index + 1;
    segments->starts[segments->count] = used + (uint32_t)ram->output.size;
    ram->spool.backlog.types[profile->type].next++;
    nb_gauge_note(&ram->gauge, nb_ram_spool_used_bytes(ram));
    return true;
}

/* One batch may take at most half of the buffer, so that it cannot push out all the others. */
enum nb_write_result nb_ram_spool_add(struct nb_ram_spool *ram, const struct nb_profile *profile,
                                      bool may_expire)
{
    const size_t most = ram->gauge.capacity / 2;
    if (!nb_encoder_fits(&ram->spool.encoder, profile))
        return NB_WRITE_TOO_LARGE;
    for (;; ram->gauge.overflows++) {
        const size_t room = ram->gauge.capacity - nb_ram_spool_used_bytes(ram);
        if (append(ram, profile, NB_MIN(room, most)))
            break;
        if (room >= most && ram->segments.count < NB_RAM_SEGMENT_LIMIT)
            return NB_WRITE_TOO_LARGE;
        if (!may_expire)
            return NB_WRITE_NOT_NOW;
        remove_oldest(ram);
    }
    nb_spool_note_batch(&ram->spool, profile);
    return NB_WRITTEN;
}

/* The batch starts a new segment, so that it outlives the removal of the earlier segments. */
bool nb_ram_spool_add_small(struct nb_ram_spool *ram, const struct nb_profile *profile)
{
    const size_t room = ram->gauge.capacity - nb_ram_spool_used_bytes(ram);
    ram->is_segment_open = false;
    if (!nb_encoder_fits(&ram->spool.encoder, profile) ||
        !append(ram, profile, NB_MIN(room, ram->gauge.capacity / 4)))
        return false;
    nb_spool_note_batch(&ram->spool, profile);
    return true;
}
