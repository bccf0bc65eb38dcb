#include "web/symbol_routes.h"

#include "compress/zstd.h"
#include "os/file.h"

#include <fcntl.h>

#define SORTED_SYMBOLS_SIZE (64 * NB_KIB)

/* Of "/ab/cd/", which repeats the id's start. */
#define ID_OFFSET 7

size_t nb_symbol_routes_size(void)
{
    return nb_round_up(sizeof(struct nb_symbol_routes), NB_ARENA_ALIGN) + NB_ZSTD_MEMORY +
           SORTED_SYMBOLS_SIZE;
}

struct nb_symbol_routes *nb_symbol_routes_new(struct nb_arena *arena,
                                              const char *const *debug_folders)
{
    struct nb_arena own = nb_arena_split(arena, nb_symbol_routes_size());
    struct nb_symbol_routes *symbol_routes = nb_arena_take(&own, sizeof(*symbol_routes));
    pthread_mutex_init(&symbol_routes->lock, NULL);
    symbol_routes->gauge.capacity = NB_SYMBOL_ROUTES_LIMIT;
    symbol_routes->debug_files.folders = debug_folders;
    nb_symbfile_from_elf_init(&symbol_routes->maker, &own, &symbol_routes->debug_files,
                              &symbol_routes->guard);
    return symbol_routes;
}

void nb_symbol_routes_close(struct nb_symbol_routes *symbol_routes)
{
    while (symbol_routes->count > 0)
        nb_close(&symbol_routes->files[--symbol_routes->count].fd);
}

/* `count` if it is not there. */
static uint32_t place_of(const struct nb_symbol_routes *symbol_routes, uint32_t serial,
                         const struct nb_htlhash *id)
{
    uint32_t at = 0;
    while (at < symbol_routes->count &&
           (id ? memcmp(&symbol_routes->files[at].id, id, sizeof(*id)) != 0
               : symbol_routes->files[at].serial != serial))
        at++;
    return at;
}

/* Only this thread changes the shelf, so it looks without the lock. */
void nb_symbol_routes_add(struct nb_symbol_routes *symbol_routes, const struct nb_named_file *file)
{
    uint32_t at = place_of(symbol_routes, file->serial, NULL);
    struct nb_shelved new =
        at < symbol_routes->count ? symbol_routes->files[at] : (struct nb_shelved){.fd = -1};
    if (new.fd < 0) {
        if (!nb_htlhash_of(file->fd, &new.id) || (new.fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0)) < 0)
            return;
        new.serial = file->serial;
        at = place_of(symbol_routes, 0, &new.id);
    }
    symbol_routes->gauge.overflows += at == NB_SYMBOL_ROUTES_LIMIT;
    at %= NB_SYMBOL_ROUTES_LIMIT;

    pthread_mutex_lock(&symbol_routes->lock);
    if (at < symbol_routes->count) {
        if (symbol_routes->files[at].fd != new.fd)
            nb_close(&symbol_routes->files[at].fd);
        memmove(symbol_routes->files + at, symbol_routes->files + at + 1,
                (--symbol_routes->count - at) * sizeof(new));
    }
    symbol_routes->files[symbol_routes->count++] = new;
    pthread_mutex_unlock(&symbol_routes->lock);
    nb_gauge_note(&symbol_routes->gauge, symbol_routes->count);
}

/* A descriptor of the caller's own; or -1 if there is no such file, or it has been rewritten. */
static int borrow(struct nb_symbol_routes *symbol_routes, const struct nb_htlhash *id)
{
    struct nb_htlhash now;
    pthread_mutex_lock(&symbol_routes->lock);
    uint32_t at = place_of(symbol_routes, 0, id);
    int fd =
        at < symbol_routes->count ? fcntl(symbol_routes->files[at].fd, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_unlock(&symbol_routes->lock);
    if (fd >= 0 && !(nb_htlhash_of(fd, &now) && memcmp(&now, id, sizeof(now)) == 0))
        nb_close(&fd);
    return fd;
}

static void send_symbols(struct nb_symbol_routes *symbol_routes, struct nb_response *answer)
{
    if (!nb_response_begin(answer, 200, "application/octet-stream", ""))
        return;
    while (nb_symbfile_from_elf_step(&symbol_routes->maker) && nb_response_is_awaited(answer))
        continue;
}

/* /ab/cd/ID/metadata.json and /ab/cd/ID/ranges */
void nb_symbol_routes_answer(void *context, struct nb_response *answer)
{
    struct nb_symbol_routes *symbol_routes = context;
    const char *path = answer->request->target;
    const char *name = path + ID_OFFSET + NB_HTLHASH_URL_SIZE - 1;
    char text[NB_HTLHASH_URL_SIZE] = "";
    struct nb_htlhash id;
    if (strlen(path) < ID_OFFSET + sizeof(text) ||
        (strcmp(name, "/metadata.json") != 0 && strcmp(name, "/ranges") != 0)) {
        nb_response_refuse(answer, 404, "there is no such route");
        return;
    }
    memcpy(text, path + ID_OFFSET, sizeof(text) - 1);
    const char start[ID_OFFSET] = {'/', text[0], text[1], '/', text[2], text[3], '/'};
    if (memcmp(path, start, sizeof(start)) != 0 || !nb_htlhash_from_url(text, &id)) {
        nb_response_refuse(answer, 400, "that is not an id; `nanobee id FILE` prints a file's");
        return;
    }

    int fd = borrow(symbol_routes, &id);
    const char *lack = fd < 0
                           ? "no file with that id has been sampled lately"
                           : nb_symbfile_from_elf_start(&symbol_routes->maker, fd, &answer->writer);
    if (lack)
        nb_response_refuse(answer, 404, lack);
    else if (strcmp(name, "/ranges") == 0)
        send_symbols(symbol_routes, answer);
    else if (nb_response_begin(answer, 200, "application/json", ""))
        nb_writer_format(&answer->writer,
                         "{\"version\":1,\"symbolFileReferences\":{\"dwarfFileID\":\"%s\"}}", text);
    nb_symbfile_from_elf_stop(&symbol_routes->maker);
    nb_close(&fd);
}
