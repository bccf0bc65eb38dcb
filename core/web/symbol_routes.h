/* devfiler's two routes, served from the sampled files themselves. Each is held open, as its
 * program may be gone before devfiler asks; when the shelf is full, the least recently sampled
 * goes. */
#pragma once

#include "symbfile/from_elf.h"
#include "symbolize/symbolizer.h"
#include "web/response.h"

#include <pthread.h>

#define NB_SYMBOL_ROUTES_LIMIT 128

struct nb_symbol_routes {
    pthread_mutex_t lock;
    struct nb_served_file {
        int fd;
        uint32_t serial;
        struct nb_htlhash id;
    } files[NB_SYMBOL_ROUTES_LIMIT]; /* the least recent first */
    uint32_t count;
    struct nb_gauge gauge; /* the reporter's */

    /* The server's own. */
    struct nb_fault_guard guard;
    struct nb_debug_files debug_files;
    struct nb_symbfile_from_elf maker;
};

/* What nb_symbol_routes_new takes. */
size_t nb_symbol_routes_size(void);
struct nb_symbol_routes *nb_symbol_routes_new(struct nb_arena *arena,
                                              const char *const *debug_folders);
void nb_symbol_routes_close(struct nb_symbol_routes *routes);

/* On the reporter's thread. */
void nb_symbol_routes_add(struct nb_symbol_routes *routes, const struct nb_named_file *file);

/* On the server's, which has set up the guard. */
void nb_symbol_routes_respond(void *routes, struct nb_response *response);
