/* The routes of --serve: the page, what it asks for, the downloads, and the metrics. */
#pragma once

#include "calltree/live_trees.h"
#include "compress/gzip.h"
#include "web/store_routes.h"

struct nb_viewer_setup {
    const char *title; /* as text; it must last */
    uint32_t types;
    uint32_t frequency_hz;
    uint64_t refresh_ms;
    const char *store_path; /* or NULL */

    /* Writes the run's accounts, as JSON or in Prometheus's form. */
    void (*write_stats)(void *context, bool for_prometheus, struct nb_writer *writer);
    void *context;
};

struct nb_viewer {
    struct nb_viewer_setup setup;
    struct nb_live_trees live;
    uint64_t start_ns;

    /* The server's own. A reply is made from a copy, so that no lock waits for a client. */
    struct nb_call_tree copy;
    struct nb_gzip gzip;
    struct nb_store_routes *store_routes; /* or NULL */
};

/* What it needs beside the call trees, of which it has one for each type and one more. */
size_t nb_viewer_overhead(bool has_store);

/* Lives in the arena, and takes all of it. */
struct nb_viewer *nb_viewer_new(struct nb_arena *arena, const struct nb_viewer_setup *setup);

void nb_viewer_respond(void *viewer, struct nb_response *response);
