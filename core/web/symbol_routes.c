#include "web/symbol_routes.h"

#include "compress/zstd.h"
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>

#define ROLL_SIZE (64 * NB_KIB)

/* Of "/ab/cd/", which repeats the id's start. */
#define ID_OFFSET 7

static bool write_out(void *answer, const void *bytes, size_t size)
{
    nb_writer_put(&((struct nb_answer *)answer)->writer, bytes, size);
    return nb_answer_is_awaited(answer);
}

size_t nb_shelf_size(void)
{
    return nb_round_up(sizeof(struct nb_shelf), NB_ARENA_ALIGN) + NB_ZSTD_MEMORY + ROLL_SIZE;
}

struct nb_shelf *nb_shelf_new(struct nb_arena *arena, const char *const *debug_folders)
{
    struct nb_arena own = nb_arena_split(arena, nb_shelf_size());
    struct nb_shelf *shelf = nb_arena_take(&own, sizeof(*shelf));
    struct nb_symbfile_tools tools = {nb_zstd_init(&own), &shelf->debug_files, &shelf->guard,
                                      write_out, NULL};
    pthread_mutex_init(&shelf->lock, NULL);
    shelf->gauge.capacity = NB_SHELF_LIMIT;
    shelf->debug_files.folders = debug_folders;
    nb_symbfile_maker_init(&shelf->maker, &own, &tools);
    return shelf;
}

void nb_shelf_close(struct nb_shelf *shelf)
{
    while (shelf->count > 0)
        nb_close(&shelf->files[--shelf->count].fd);
}

/* `count` if it is not there. */
static uint32_t place_of(const struct nb_shelf *shelf, uint32_t serial, const struct nb_htlhash *id)
{
    uint32_t at = 0;
    while (at < shelf->count && (id ? memcmp(&shelf->files[at].id, id, sizeof(*id)) != 0
                                    : shelf->files[at].serial != serial))
        at++;
    return at;
}

/* Only this thread changes the shelf, so it looks without the lock. */
void nb_shelf_add(struct nb_shelf *shelf, const struct nb_named_file *file)
{
    uint32_t at = place_of(shelf, file->serial, NULL);
    struct nb_shelved new = at < shelf->count ? shelf->files[at] : (struct nb_shelved){.fd = -1};
    if (new.fd < 0) {
        if (!nb_htlhash_of(file->fd, &new.id) || (new.fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0)) < 0)
            return;
        new.serial = file->serial;
        at = place_of(shelf, 0, &new.id);
    }
    shelf->gauge.overflows += at == NB_SHELF_LIMIT;
    at %= NB_SHELF_LIMIT;

    pthread_mutex_lock(&shelf->lock);
    if (at < shelf->count) {
        if (shelf->files[at].fd != new.fd)
            nb_close(&shelf->files[at].fd);
        memmove(shelf->files + at, shelf->files + at + 1, (--shelf->count - at) * sizeof(new));
    }
    shelf->files[shelf->count++] = new;
    pthread_mutex_unlock(&shelf->lock);
    nb_gauge_note(&shelf->gauge, shelf->count);
}

/* A descriptor of the caller's own; or -1 if there is no such file, or it has been rewritten. */
static int borrow(struct nb_shelf *shelf, const struct nb_htlhash *id)
{
    struct nb_htlhash now;
    pthread_mutex_lock(&shelf->lock);
    uint32_t at = place_of(shelf, 0, id);
    int fd = at < shelf->count ? fcntl(shelf->files[at].fd, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_unlock(&shelf->lock);
    if (fd >= 0 && !(nb_htlhash_of(fd, &now) && memcmp(&now, id, sizeof(now)) == 0))
        nb_close(&fd);
    return fd;
}

static void send_symbols(struct nb_shelf *shelf, struct nb_answer *answer)
{
    shelf->maker.encoder.context = answer;
    if (!nb_answer_begin(answer, 200, "application/octet-stream", ""))
        return;
    while (nb_symbfile_maker_step(&shelf->maker))
        continue;
    if (shelf->maker.encoder.failed)
        answer->writer.cause = EIO;
}

/* /ab/cd/ID/metadata.json and /ab/cd/ID/ranges */
void nb_shelf_answer(void *context, struct nb_answer *answer)
{
    struct nb_shelf *shelf = context;
    const char *path = answer->request->target;
    const char *name = path + ID_OFFSET + NB_HTLHASH_URL_SIZE - 1;
    char text[NB_HTLHASH_URL_SIZE] = "";
    struct nb_htlhash id;
    if (strlen(path) < ID_OFFSET + sizeof(text) ||
        (strcmp(name, "/metadata.json") != 0 && strcmp(name, "/ranges") != 0)) {
        nb_answer_refuse(answer, 404, "there is no such route");
        return;
    }
    memcpy(text, path + ID_OFFSET, sizeof(text) - 1);
    const char start[ID_OFFSET] = {'/', text[0], text[1], '/', text[2], text[3], '/'};
    if (memcmp(path, start, sizeof(start)) != 0 || !nb_htlhash_from_url(text, &id)) {
        nb_answer_refuse(answer, 400, "that is not an id; `nanobee id FILE` prints a file's");
        return;
    }

    int fd = borrow(shelf, &id);
    const char *lack = fd < 0 ? "no file with that id has been sampled lately"
                              : nb_symbfile_maker_start(&shelf->maker, fd);
    if (lack)
        nb_answer_refuse(answer, 404, lack);
    else if (strcmp(name, "/ranges") == 0)
        send_symbols(shelf, answer);
    else if (nb_answer_begin(answer, 200, "application/json", ""))
        nb_writer_format(&answer->writer,
                         "{\"version\":1,\"symbolFileReferences\":{\"dwarfFileID\":\"%s\"}}", text);
    nb_symbfile_maker_stop(&shelf->maker);
    nb_close(&fd);
}
