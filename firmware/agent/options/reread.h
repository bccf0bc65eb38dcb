/* Reads a running agent's settings again: all of them for a reload, and the secrets after a server
 * has refused them. The caller owns the struct, which must outlast the run. */
#pragma once

#include "options/command_line.h"
#include "os/secret_file.h"

/* The flags as they were before parsing, which changes them. */
struct nb_saved_flags {
    size_t size; /* more than `words` holds if they were too long */
    char words[3 * NB_KIB];
};

struct nb_rereader {
    struct nb_option_sources sources;
    struct nb_saved_flags flags;
    struct nb_config *config;
    char headers[NB_HEADER_BYTES_LIMIT + 2 * NB_HEADER_LIMIT];
    char authorization[NB_TOKEN_SIZE + 8];
};

/* Call this before nb_options_parse. */
void nb_rereader_init(struct nb_rereader *rereader, struct nb_option_sources sources);

/* Makes the settings refer to the rereader, if any of them can be read again. */
void nb_rereader_attach(struct nb_rereader *rereader, struct nb_config *config,
                        struct nb_agent_config *agent);
