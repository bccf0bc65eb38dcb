/* Fills the caller's nb_config from the flags, then the environment, then the settings file. */
#pragma once

#include "options/config.h"

struct nb_option_sources {
    char **argv; /* modified: labels are split, and secrets overwritten */
    char *const *environment;
    const char *default_path; /* of the settings file, which need not exist */
    bool wants_only_secrets;  /* so that file may have mistakes in lines about anything else */
};

NB_MUST_CHECK bool nb_options_parse(struct nb_option_sources sources, struct nb_config *config,
                                    enum nb_action *action, struct nb_error *error);

/* In help.c. Writes the short or the full help, the man page, or the completion script. */
void nb_options_help(enum nb_action action, struct nb_writer *writer);
