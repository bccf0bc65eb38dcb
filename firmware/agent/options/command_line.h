/* The settings of a run: from its flags, then the environment, then a file. */
#pragma once

#include "options/config.h"

#define NB_CONFIG_PATH "/etc/nanobee.conf"

enum nb_intent {
    NB_INTENT_PROFILE,
    NB_INTENT_HELP,
    NB_INTENT_FULL_HELP,
    NB_INTENT_MANUAL,
    NB_INTENT_COMPLETION,
    NB_INTENT_VERSION,
    NB_INTENT_CHECK,
    NB_INTENT_LIST_PROBES,
    NB_INTENT_ID,       /* of the files in config->files */
    NB_INTENT_SYMBFILE, /* of the first of those */
    NB_INTENT_DIFF,
    NB_INTENT_QUERY, /* this and the rest read a store */
    NB_INTENT_LIST_STORE,
    NB_INTENT_VERIFY_STORE,
};

struct nb_option_sources {
    char **argv; /* it is changed: labels are split, and headers blotted out */
    char *const *environment;
    const char *default_path; /* of the file, which need not exist */
};

NB_MUST_CHECK bool nb_options_parse(struct nb_option_sources sources, struct nb_config *config,
                                    enum nb_intent *intent, struct nb_error *error);

/* For any of the four intents that ask for it. */
void nb_options_help(enum nb_intent intent, struct nb_writer *writer);
