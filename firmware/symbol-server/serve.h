/* Runs the symbol server until SIGINT or SIGTERM. The configuration's strings are borrowed. */
#pragma once

#include "symbol_store.h"

struct nb_server_config {
    const char *address;
    uint16_t port;
    uint64_t upload_limit;                                /* in bytes */
    const char *token_path, *certificate_path, *key_path; /* each may be NULL */
};

NB_MUST_CHECK bool nb_serve(const struct nb_symbol_store *store,
                            const struct nb_server_config *config, struct nb_error *error);
