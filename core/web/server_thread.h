/* The agent's HTTP server thread. It serves the viewer (--serve) on one port, and symbols
 * (--symbol-server-listen) on another. Everything but the thread's stack lives in an arena. */
#pragma once

#include "os/thread.h"
#include "web/http_server.h"
#include "web/symbol_routes.h"
#include "web/viewer_routes.h"

#define NB_WEB_STACK_SIZE (60 * NB_KIB)
#define NB_WEB_SYMBOLS_STACK_SIZE (NB_WITH_DEMANGLING ? 120 * NB_KIB : NB_WEB_STACK_SIZE)
#define NB_WEB_FILES (NB_LISTENER_COUNT + NB_CLIENT_LIMIT + 6) /* the most descriptors in use */

struct nb_web_config {
    struct nb_listen_address viewer, symbols;
    struct nb_access_rules access_rules;
};

struct nb_web {
    const struct nb_web_config *config;
    struct nb_viewer *viewer;               /* or NULL */
    struct nb_symbol_routes *symbol_routes; /* or NULL */
    struct nb_thread worker;
    int niceness;
    char host_name[HOST_NAME_MAX + 1];
    struct nb_http_server http_server;
};

size_t nb_web_stack_size(const struct nb_web_config *config);

/* Returns the arena bytes that are needed apart from the viewer's call trees. */
size_t nb_web_overhead(const struct nb_web_config *config, bool has_store);

/* With a viewer, this takes all of the arena. */
struct nb_web *nb_web_new(struct nb_arena *arena, const struct nb_web_config *config,
                          const struct nb_viewer_setup *viewer, const char *const *debug_folders);

/* Starts to listen. Call nb_web_close even if this fails. */
NB_MUST_CHECK bool nb_web_open(struct nb_web *web, struct nb_error *error);

/* Starts the thread. Sets errno on failure. */
NB_MUST_CHECK bool nb_web_start(struct nb_web *web, int niceness);

void nb_web_close(struct nb_web *web);
