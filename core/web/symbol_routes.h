/* Serves devfiler's two symbol routes from the sampled files themselves. Each file is held open,
 * since its program may be gone before devfiler asks. When the table is full, the least recently
 * sampled file is closed. The state lives in an arena. */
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
    } files[NB_SYMBOL_ROUTES_LIMIT]; /* the least recently sampled first */
    uint32_t count;
    struct nb_gauge gauge; /* only the reporter uses this */

    /* Only the server's thread uses these. */
    struct nb_fault_guard guard;
    struct nb_debug_files debug_files;
    struct nb_symbfile_from_elf maker;
};

size_t nb_symbol_routes_size(void);
struct nb_symbol_routes *nb_symbol_routes_new(struct nb_arena *arena,
                                              const char *const *debug_folders);
void nb_symbol_routes_close(struct nb_symbol_routes *routes);

/* Notes that a file was sampled. Call this on the reporter's thread. */
void nb_symbol_routes_add(struct nb_symbol_routes *routes, const struct nb_named_file *file);

/* Call this on the server's thread, after that thread has initialised `guard`. */
void nb_symbol_routes_respond(void *routes, struct nb_response *response);
