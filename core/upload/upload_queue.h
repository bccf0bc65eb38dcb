/* A queue of the sampled files that the symbol server may lack, and a table, in an arena, of the
 * files that are done. The queue holds each file open, since it may be deleted before its turn. */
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
    struct nb_table done;  /* keyed by htlhash and by serial; entries are evicted when it is full */
};

void nb_upload_queue_init(struct nb_upload_queue *queue, struct nb_arena *arena, size_t size);

/* Adds a file, unless it is already queued or done. False if there is no room. */
NB_MUST_CHECK bool nb_upload_queue_add(struct nb_upload_queue *queue,
                                       const struct nb_named_file *file);

/* Closes and removes the oldest file. Unless `is_done`, the file can be added again. */
void nb_upload_queue_pop(struct nb_upload_queue *queue, bool is_done);
