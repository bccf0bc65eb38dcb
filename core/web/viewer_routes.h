/* The routes of --serve: the page, its JSON API, downloads and metrics. They live in an arena. */
#pragma once

#include "calltree/live_trees.h"
#include "compress/gzip.h"
#include "web/store_routes.h"

struct nb_viewer_setup {
    const char *title; /* borrowed for the whole run */
    uint32_t types;
    uint32_t frequency_hz;
    uint64_t refresh_ms;
    struct nb_store_source store;

    /* Writes the run's statistics, as JSON or in Prometheus's text format. It is NULL if there is
     * no run, and then every profile comes from the store. */
    void (*write_stats)(void *context, bool for_prometheus, struct nb_writer *writer);
    void *context;
};

struct nb_viewer {
    struct nb_viewer_setup setup;
    struct nb_live_trees live;
    uint64_t start_ns;

    /* For the server's thread. It renders from `copy`, so no lock is held while a client reads. */
    struct nb_call_tree copy;
    struct nb_gzip gzip;
    struct nb_store_routes *store_routes; /* or NULL */
};

/* Returns the arena bytes needed apart from the call trees: one for each type, and the copy. */
size_t nb_viewer_overhead(bool has_store);

/* Takes all of the arena. */
struct nb_viewer *nb_viewer_new(struct nb_arena *arena, const struct nb_viewer_setup *setup);

void nb_viewer_respond(void *context, struct nb_response *response);
