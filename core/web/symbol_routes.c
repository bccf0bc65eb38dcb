#include "web/symbol_routes.h"

#include "compress/zstd.h"
#include "os/file.h"

#include <fcntl.h>

#define SORTED_SYMBOLS_SIZE (64 * NB_KIB)

/* The length of the path's prefix "/ab/cd/", which repeats the id's first four characters. */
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
    struct nb_symbol_routes *routes = nb_arena_take(&own, sizeof(*routes));
    pthread_mutex_init(&routes->lock, NULL);
    routes->gauge.capacity = NB_SYMBOL_ROUTES_LIMIT;
    routes->debug_files.folders = debug_folders;
    nb_symbfile_from_elf_init(&routes->maker, &own, &routes->debug_files, &routes->guard);
    return routes;
}

void nb_symbol_routes_close(struct nb_symbol_routes *routes)
{
    while (routes->count > 0)
        nb_close(&routes->files[--routes->count].fd);
}

/* Finds a file by `id`, or by `serial` if `id` is NULL. Returns `count` if there is none. */
static uint32_t index_of(const struct nb_symbol_routes *routes, uint32_t serial,
                         const struct nb_htlhash *id)
{
    uint32_t at = 0;
    while (at < routes->count && (id ? memcmp(&routes->files[at].id, id, sizeof(*id)) != 0
                                     : routes->files[at].serial != serial))
        at++;
    return at;
}

/* Only the reporter changes the table, so this function can search it without the lock. */
void nb_symbol_routes_add(struct nb_symbol_routes *routes, const struct nb_named_file *file)
{
    uint32_t at = index_of(routes, file->serial, NULL);
    struct nb_served_file new =
        at < routes->count ? routes->files[at] : (struct nb_served_file){.fd = -1};
    if (new.fd < 0) {
        if (!nb_htlhash_of(file->fd, &new.id) || (new.fd = fcntl(file->fd, F_DUPFD_CLOEXEC, 0)) < 0)
            return;
        new.serial = file->serial;
        at = index_of(routes, 0, &new.id);
    }
    routes->gauge.overflows += at == NB_SYMBOL_ROUTES_LIMIT;
    at %= NB_SYMBOL_ROUTES_LIMIT;

    pthread_mutex_lock(&routes->lock);
    if (at < routes->count) {
        if (routes->files[at].fd != new.fd)
            nb_close(&routes->files[at].fd);
        memmove(routes->files + at, routes->files + at + 1, (--routes->count - at) * sizeof(new));
    }
    routes->files[routes->count++] = new;
    pthread_mutex_unlock(&routes->lock);
    nb_gauge_note(&routes->gauge, routes->count);
}

/* Returns a descriptor for the caller to close; -1 if the file is unknown or has been rewritten. */
static int open_by_id(struct nb_symbol_routes *routes, const struct nb_htlhash *id)
{
    struct nb_htlhash now;
    pthread_mutex_lock(&routes->lock);
    uint32_t at = index_of(routes, 0, id);
    int fd = at < routes->count ? fcntl(routes->files[at].fd, F_DUPFD_CLOEXEC, 0) : -1;
    pthread_mutex_unlock(&routes->lock);
    if (fd >= 0 && !(nb_htlhash_of(fd, &now) && memcmp(&now, id, sizeof(now)) == 0))
        nb_close(&fd);
    return fd;
}

static void send_symbols(struct nb_symbol_routes *routes, struct nb_response *response)
{
    if (!nb_response_begin(response, 200, "application/octet-stream", ""))
        return;
    while (nb_symbfile_from_elf_step(&routes->maker) && nb_response_has_client(response))
        continue;
}

/* The routes are /ab/cd/ID/metadata.json and /ab/cd/ID/ranges. */
void nb_symbol_routes_respond(void *context, struct nb_response *response)
{
    struct nb_symbol_routes *routes = context;
    const char *path = response->request->target;
    const char *name = path + ID_OFFSET + NB_HTLHASH_URL_SIZE - 1;
    char text[NB_HTLHASH_URL_SIZE] = "";
    struct nb_htlhash id;
    if (strlen(path) < ID_OFFSET + sizeof(text) ||
        (strcmp(name, "/metadata.json") != 0 && strcmp(name, "/ranges") != 0)) {
        nb_response_refuse(response, 404, "there is no such route");
        return;
    }
    memcpy(text, path + ID_OFFSET, sizeof(text) - 1);
    const char start[ID_OFFSET] = {'/', text[0], text[1], '/', text[2], text[3], '/'};
    if (memcmp(path, start, sizeof(start)) != 0 || !nb_htlhash_from_url(text, &id)) {
        nb_response_refuse(response, 400, "that is not an id; `nanobee id FILE` prints a file's");
        return;
    }

    int fd = open_by_id(routes, &id);
    const char *problem = fd < 0
                              ? "no file with that id has been sampled lately"
                              : nb_symbfile_from_elf_start(&routes->maker, fd, &response->writer);
    if (problem)
        nb_response_refuse(response, 404, problem);
    else if (strcmp(name, "/ranges") == 0)
        send_symbols(routes, response);
    else if (nb_response_begin(response, 200, "application/json", ""))
        nb_writer_format(&response->writer,
                         "{\"version\":1,\"symbolFileReferences\":{\"dwarfFileID\":\"%s\"}}", text);
    nb_symbfile_from_elf_stop(&routes->maker);
    nb_close(&fd);
}
