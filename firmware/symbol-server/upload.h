/* Receives an ELF file or a symbfile into a temporary file, and then adds it to the symbol store.
 * Each upload runs on its connection's thread, and lives on the heap until nb_upload_end. */
#pragma once

#include "reply.h"
#include "symbol_store.h"

#include <pthread.h>
#include <semaphore.h>

#define NB_UPLOAD_SECONDS 1800 /* the longest that a body may take to arrive */

/* All the uploads of a server. */
struct nb_uploads {
    const struct nb_symbol_store *store;
    uint64_t size_limit;
    sem_t ingest_slots; /* one for each CPU; an upload holds one while it is processed */
    pthread_mutex_t mutex;
    struct nb_upload *pending; /* a list of the uploads whose file id is known */
};

void nb_uploads_init(struct nb_uploads *uploads, const struct nb_symbol_store *store,
                     uint64_t size_limit);

/* True while the symbols of the file with this id are being uploaded or processed. */
bool nb_uploads_pending(struct nb_uploads *uploads, const struct nb_htlhash *id);

/* With an `id` the body is a symbfile, or else an ELF file. Sets `*upload`, or refuses at once. */
enum MHD_Result nb_upload_begin(struct nb_uploads *uploads, struct MHD_Connection *connection,
                                const struct nb_htlhash *id, struct nb_upload **upload);

/* Takes the next piece of the body. A `size` of 0 ends the body, and sends the reply. */
enum MHD_Result nb_upload_feed(struct nb_upload *upload, struct MHD_Connection *connection,
                               const char *bytes, size_t size);

/* Frees the upload, whether or not it succeeded. */
void nb_upload_end(struct nb_upload *upload);

/* Returns a new JSON object with the entry's file_id, file_id_hex, filename and num_symbols. */
json_t *nb_symbol_entry_json(const struct nb_symbol_entry *entry);
