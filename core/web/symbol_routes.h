/* devfiler's two routes, served from the sampled files themselves. Each is held open, as its
 * program may be gone before devfiler asks; when the shelf is full, the least recently sampled
 * goes. */
#pragma once

#include "symbfile/from_elf.h"
#include "symbolize/symbolizer.h"
#include "web/response.h"

#include <pthread.h>

#define NB_SHELF_LIMIT 128

struct nb_shelf {
    pthread_mutex_t lock;
    struct nb_shelved {
        int fd;
        uint32_t serial;
        struct nb_htlhash id;
    } files[NB_SHELF_LIMIT]; /* the least recent first */
    uint32_t count;
    struct nb_gauge gauge; /* the reporter's */

    /* The server's own. */
    struct nb_guard guard;
    struct nb_debug_files debug_files;
    struct nb_symbfile_maker maker;
};

/* What nb_shelf_new takes. */
size_t nb_shelf_size(void);
struct nb_shelf *nb_shelf_new(struct nb_arena *arena, const char *const *debug_folders);
void nb_shelf_close(struct nb_shelf *shelf);

/* On the reporter's thread. */
void nb_shelf_add(struct nb_shelf *shelf, const struct nb_named_file *file);

/* On the server's, which has set up the guard. */
void nb_shelf_answer(void *shelf, struct nb_answer *answer);
