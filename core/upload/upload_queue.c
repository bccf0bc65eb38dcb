#include "upload/upload_queue.h"

#include "os/file.h"

#include <fcntl.h>
#include <stdio.h>

void nb_upload_queue_init(struct nb_upload_queue *queue, struct nb_arena *arena, size_t size)
{
    queue->count = 0;
    queue->gauge = (struct nb_gauge){.capacity = NB_UPLOAD_QUEUE_LIMIT};
    nb_table_init(&queue->done, arena, size, NB_NARROW_LIMIT, sizeof(struct nb_htlhash),
                  sizeof(struct nb_htlhash));
}

/* Makes a key for `done` from a serial, which a file gets each time that it is opened. Finding the
 * serial there saves hashing the file. */
static struct nb_htlhash key_of(uint32_t serial)
{
    struct nb_htlhash key = {0};
    memcpy(key.bytes, &serial, sizeof(serial));
    return key;
}

/* Makes room in `done` by removing the serials, which are most of it; or else by clearing it. */
static void evict_done(struct nb_table *done)
{
    static const uint8_t zeros[NB_HTLHASH_SIZE - sizeof(uint32_t)];
    uint32_t count = done->count;
    nb_table_clear(done);
    for (uint32_t id = 0; id < count; id++) {
        struct nb_htlhash key = *(const struct nb_htlhash *)nb_table_at(done, id);
        if (memcmp(key.bytes + sizeof(uint32_t), zeros, sizeof(zeros)) != 0)
            nb_table_intern(done, &key);
    }
    if (nb_table_room(done) < count / 8)
        nb_table_clear(done);
}

static void mark_done(struct nb_upload_queue *queue, struct nb_htlhash key)
{
    if (nb_table_room(&queue->done) == 0)
        evict_done(&queue->done);
    nb_table_intern(&queue->done, &key);
}

static bool is_queued(const struct nb_upload_queue *queue, uint32_t serial,
                      const struct nb_htlhash *id)
{
    for (uint32_t i = 0; i < queue->count; i++) {
        if (queue->files[i].serial == serial || memcmp(&queue->files[i].id, id, sizeof(*id)) == 0)
            return true;
    }
    return false;
}

bool nb_upload_queue_add(struct nb_upload_queue *queue, const struct nb_named_file *file)
{
    struct nb_queued_file item = {.serial = file->serial, .id = key_of(file->serial)};
    if (nb_table_find(&queue->done, &item.id) != NB_NONE ||
        is_queued(queue, item.serial, &item.id) || !nb_htlhash_of(file->fd, &item.id) ||
        is_queued(queue, item.serial, &item.id))
        return true;
    if (nb_table_find(&queue->done, &item.id) != NB_NONE) {
        mark_done(queue, key_of(file->serial));
        return true;
    }
    if (queue->count == NB_UPLOAD_QUEUE_LIMIT ||
        (item.fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    snprintf(item.name, sizeof(item.name), "%s", file->name);
    queue->files[queue->count++] = item;
    nb_gauge_note(&queue->gauge, queue->count);
    return true;
}

void nb_upload_queue_pop(struct nb_upload_queue *queue, bool is_done)
{
    if (is_done) {
        mark_done(queue, queue->files[0].id);
        mark_done(queue, key_of(queue->files[0].serial));
    }
    nb_close(&queue->files[0].fd);
    memmove(queue->files, queue->files + 1, --queue->count * sizeof(*queue->files));
}
