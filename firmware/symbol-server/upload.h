/* An upload, of an ELF file or of a symbfile: streamed to a draft, and then taken into the store.
 * Each runs on its connection's thread. */
#pragma once

#include "reply.h"
#include "store.h"

#include <pthread.h>
#include <semaphore.h>

#define NB_UPLOAD_SECONDS 1800

/* All the uploads of a server. */
struct nb_uploads {
    const struct nb_symbol_store *store;
    uint64_t size_limit;
    sem_t ingest_slots; /* as many as there are CPUs */
    pthread_mutex_t mutex;
    struct nb_upload *pending; /* those whose id is known */
};

void nb_uploads_init(struct nb_uploads *uploads, const struct nb_symbol_store *store,
                     uint64_t size_limit);

/* Whether that file's symbols are on their way in. */
bool nb_uploads_pending(struct nb_uploads *uploads, const struct nb_htlhash *id);

/* With an `id` the body is a symbfile. Either sets `*upload`, or refuses the request at once. */
enum MHD_Result nb_upload_begin(struct nb_uploads *uploads, struct MHD_Connection *connection,
                                const struct nb_htlhash *id, struct nb_upload **upload);

/* With no bytes, the body has ended, and it replies. */
enum MHD_Result nb_upload_feed(struct nb_upload *upload, struct MHD_Connection *connection,
                               const char *bytes, size_t size);

/* However it has gone. */
void nb_upload_end(struct nb_upload *upload);

/* Its file_id, file_id_hex, filename and num_symbols. */
json_t *nb_symbol_entry_json(const struct nb_symbol_entry *entry);
