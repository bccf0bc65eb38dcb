#include "upload/upload_queue.h"

#include "os/file.h"

#include <fcntl.h>
#include <stdio.h>

void nb_wanted_init(struct nb_wanted *wanted, struct nb_arena *arena, size_t size)
{
    wanted->count = 0;
    wanted->gauge = (struct nb_gauge){.capacity = NB_WANTED_LIMIT};
    nb_table_init(&wanted->done, arena, size, NB_NARROW_LIMIT, sizeof(struct nb_htlhash),
                  sizeof(struct nb_htlhash));
}

/* A file gets a new serial each time that it is opened. Knowing that spares a hash. */
static struct nb_htlhash key_of(uint32_t serial)
{
    struct nb_htlhash key = {0};
    memcpy(key.bytes, &serial, sizeof(serial));
    return key;
}

/* Old serials are what fills the table, so they are the first to go. */
static void forget_some(struct nb_table *done)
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

static void mark_done(struct nb_wanted *wanted, struct nb_htlhash key)
{
    if (nb_table_room(&wanted->done) == 0)
        forget_some(&wanted->done);
    nb_table_intern(&wanted->done, &key);
}

static bool is_here(const struct nb_wanted *wanted, uint32_t serial, const struct nb_htlhash *id)
{
    for (uint32_t i = 0; i < wanted->count; i++) {
        if (wanted->files[i].serial == serial || memcmp(&wanted->files[i].id, id, sizeof(*id)) == 0)
            return true;
    }
    return false;
}

bool nb_wanted_add(struct nb_wanted *wanted, const struct nb_named_file *file)
{
    struct nb_wanted_file new = {.serial = file->serial, .id = key_of(file->serial)};
    if (nb_table_find(&wanted->done, &new.id) != NB_NONE || is_here(wanted, new.serial, &new.id) ||
        !nb_htlhash_of(file->fd, &new.id) || is_here(wanted, new.serial, &new.id))
        return true;
    if (nb_table_find(&wanted->done, &new.id) != NB_NONE) {
        mark_done(wanted, key_of(file->serial));
        return true;
    }
    if (wanted->count == NB_WANTED_LIMIT || (new.fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    snprintf(new.name, sizeof(new.name), "%s", file->name);
    wanted->files[wanted->count++] = new;
    nb_gauge_note(&wanted->gauge, wanted->count);
    return true;
}

void nb_wanted_pop(struct nb_wanted *wanted, bool is_done)
{
    if (is_done) {
        mark_done(wanted, wanted->files[0].id);
        mark_done(wanted, key_of(wanted->files[0].serial));
    }
    nb_close(&wanted->files[0].fd);
    memmove(wanted->files, wanted->files + 1, --wanted->count * sizeof(*wanted->files));
}
