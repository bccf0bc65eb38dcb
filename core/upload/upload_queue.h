/* The sampled files that a symbol server may lack, the oldest first, and those that are dealt with.
 * Each is held open, as its program may be gone before its turn. */
#pragma once

#include "base/hash_table.h"
#include "elf/file_ids.h"
#include "symbolize/symbolizer.h"

#define NB_UPLOAD_QUEUE_LIMIT 48

struct nb_queued_file {
    int fd;
    uint32_t serial;
    struct nb_htlhash id;
    char name[80];
};

struct nb_upload_queue {
    struct nb_queued_file files[NB_UPLOAD_QUEUE_LIMIT];
    uint32_t count;
    struct nb_gauge gauge; /* an overflow is a file that has to wait until it is sampled again */
    struct nb_table done;  /* by id and by serial; when it is full it starts afresh */
};

void nb_upload_queue_init(struct nb_upload_queue *queue, struct nb_arena *arena, size_t size);

/* Does nothing for a file that is here or done. False if there is no room. */
NB_MUST_CHECK bool nb_upload_queue_add(struct nb_upload_queue *queue,
                                       const struct nb_named_file *file);

/* Lets go of the oldest. Unless it `is_done`, it can be added again. */
void nb_upload_queue_pop(struct nb_upload_queue *queue, bool is_done);
