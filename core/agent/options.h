/* The command line. One table drives both the parser and --help. */
#pragma once

#include "agent/config.h"

enum nb_intent {
    NB_INTENT_PROFILE,
    NB_INTENT_HELP,
    NB_INTENT_VERSION,
    NB_INTENT_CHECK,
    NB_INTENT_ID, /* of the files in config->files */
};

/* `argv` ends in NULL. The configuration points into it, and splits each label there. */
NB_MUST_CHECK bool nb_options_parse(char *argv[], struct nb_config *config, enum nb_intent *intent,
                                    struct nb_error *error);

void nb_options_help(struct nb_writer *writer);
