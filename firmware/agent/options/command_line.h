/* The settings of a run: from its flags, then the environment, then a file. */
#pragma once

#include "options/config.h"

struct nb_option_sources {
    char **argv; /* it is changed: labels are split, and headers blotted out */
    char *const *environment;
    const char *default_path; /* of the file, which need not exist */
};

NB_MUST_CHECK bool nb_options_parse(struct nb_option_sources sources, struct nb_config *config,
                                    enum nb_intent *intent, struct nb_error *error);

/* For any of the four intents that ask for it. */
void nb_options_help(enum nb_intent intent, struct nb_writer *writer);
