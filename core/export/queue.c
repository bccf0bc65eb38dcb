#include "export/queue.h"

#include "os/random.h"
#include "profile/pack.h"

void nb_queue_init(struct nb_queue *queue, struct nb_arena *arena, struct nb_gzip *gzip)
{
    *queue = (struct nb_queue){.gzip = gzip, .gauge.capacity = (uint32_t)arena->left};
    queue->bytes = nb_arena_take(arena, arena->left);
}

static uint32_t footprint(const struct nb_queued *entry)
{
    return (uint32_t)(sizeof(*entry) + nb_round_up(entry->size, _Alignof(struct nb_queued)));
}

struct nb_queued *nb_queue_at(const struct nb_queue *queue, uint32_t index)
{
    uint8_t *at = queue->bytes;
    for (; index > 0; index--)
        at += footprint((struct nb_queued *)at);
    return (struct nb_queued *)at;
}

void nb_queue_remove(struct nb_queue *queue, uint32_t index)
{
    uint8_t *at = (uint8_t *)nb_queue_at(queue, index);
    uint32_t size = footprint((struct nb_queued *)at);
    queue->used -= size;
    queue->count--;
    memmove(at, at + size, queue->used - (size_t)(at - queue->bytes));
}

uint64_t nb_queue_count_unstored(const struct nb_queue *queue)
{
    uint64_t samples = 0;
    for (uint32_t at = 0; at < queue->used;) {
        const struct nb_queued *entry = (const struct nb_queued *)(queue->bytes + at);
        samples += entry->ticket.is_stored ? 0 : entry->samples;
        at += footprint(entry);
    }
    return samples;
}

static bool compress_bytes(void *gzip, const uint8_t *bytes, size_t size)
{
    return nb_gzip_write(gzip, bytes, size);
}

static bool append(struct nb_queue *queue, struct nb_profile *profile,
                   const struct nb_ticket *ticket, size_t room)
{
    struct nb_queued *entry = (struct nb_queued *)(queue->bytes + queue->used);
    size_t size;
    if (room <= sizeof(*entry))
        return false;
    nb_gzip_begin(queue->gzip, (uint8_t *)(entry + 1), room - sizeof(*entry));
    if (!nb_profile_pack(profile, compress_bytes, queue->gzip) ||
        !nb_gzip_finish(queue->gzip, &size))
        return false;

    *entry = (struct nb_queued){
        .start_ns = profile->start_ns,
        .duration_ms = profile->duration_ms,
        .samples = nb_profile_total(profile, nb_profile_all(profile)),
        .size = (uint32_t)size,
        .type = profile->type,
    };
    if (ticket)
        entry->ticket = *ticket;
    else
        nb_random_fill(entry->ticket.id, sizeof(entry->ticket.id));
    entry->done_ms = entry->ticket.from_ms;
    entry->clock_offset_ns = entry->ticket.clock_offset_ns;
    queue->used += footprint(entry);
    queue->count++;
    nb_gauge_note(&queue->gauge, queue->used);
    return true;
}

/* One entry may take half, so that there is room beside the one that is out. */
enum nb_admission nb_queue_push(struct nb_queue *queue, struct nb_profile *profile,
                                const struct nb_ticket *ticket, bool may_evict)
{
    const size_t most = queue->gauge.capacity / 2;
    for (;;) {
        size_t room = queue->gauge.capacity - queue->used;
        if (append(queue, profile, ticket, NB_MIN(room, most)))
            return NB_ADMITTED;
        if (room >= most)
            return NB_ADMISSION_TOO_LARGE;
        if (!may_evict)
            return NB_ADMISSION_NO_ROOM;
        const struct nb_queued *oldest = nb_queue_at(queue, queue->first_is_out);
        queue->evicted += oldest->ticket.is_stored ? 0 : oldest->samples;
        queue->gauge.overflows++;
        nb_queue_remove(queue, queue->first_is_out);
    }
}

static size_t read_expanded(const void *gzip, uint64_t offset, void *buffer, size_t size)
{
    (void)offset; /* the unpacker never seeks */
    return nb_gzip_read((struct nb_gzip *)gzip, buffer, size);
}

bool nb_queue_unpack(struct nb_queue *queue, uint32_t index, struct nb_profile *profile)
{
    uint8_t buffer[NB_KIB];
    const struct nb_queued *entry = nb_queue_at(queue, index);
    struct nb_cursor packed = nb_cursor_open((struct nb_source){read_expanded, queue->gzip}, 0,
                                             UINT64_MAX, buffer, sizeof(buffer));
    nb_gzip_open(queue->gzip, (const uint8_t *)(entry + 1), entry->size);
    return nb_profile_unpack(profile, &packed);
}

bool nb_queue_load(struct nb_queue *queue, uint32_t index, struct nb_profile *profile)
{
    nb_profile_clear(profile);
    if (nb_queue_unpack(queue, index, profile))
        return true;
    nb_string_table_clear(profile->string_table);
    nb_profile_clear(profile);
    return nb_queue_unpack(queue, index, profile);
}
