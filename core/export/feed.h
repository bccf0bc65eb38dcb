/* From a stored batch to the exporter's queue. */
#pragma once

#include "export/exporter.h"
#include "symdb/batch.h"

struct nb_feeding {
    enum {
        NB_FED,
        NB_FED_NOTHING, /* the slice has no sample that can be read */
        NB_FED_NO_ROOM,
    } result;
    uint32_t to_ms; /* how far it got: the slice is shortened until it fits */
    uint32_t lost;  /* samples that would fit no way */
};

/* The loader's profile must be the exporter's. It fills in the ticket's part about the slice. */
struct nb_feeding nb_feed(struct nb_exporter *exporter, struct nb_loader *loader,
                          const struct nb_batch *batch, struct nb_slice slice,
                          struct nb_ticket ticket);
