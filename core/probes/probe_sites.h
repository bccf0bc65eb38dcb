/* Where probes can go: what the user asks for, and the places that answer to it. */
#pragma once

#include "probes/tracefs.h"

struct nb_probe {
    enum nb_probe_kind kind;
    const char *library; /* a name or a path; NULL for the target's files */
    const char *pattern; /* a glob; for a tracepoint, over "CATEGORY:NAME" */
};

/* Splits `text` in place. */
NB_MUST_CHECK bool nb_probe_parse(char *text, struct nb_probe *probe, struct nb_error *error);
const char *nb_probe_prefix(enum nb_probe_kind kind);

struct nb_probe_site {
    const char *name;
    /* The rest is for user code. */
    const char *path;
    int fd;
    uint64_t offset;
    const char *obstacle; /* why it cannot be probed; or NULL */
};

struct nb_site_search {
    struct nb_tracefs *tracefs;
    uint32_t pid;        /* of a process that is running; or 0 */
    const char *command; /* or that is about to be; or NULL */
    bool (*visit)(void *context, const struct nb_probe_site *site, struct nb_error *error);
    void *context;
};

/* Visits each match until a visit fails. That there is none is an error, with the nearest names. */
NB_MUST_CHECK bool nb_sites_find(const struct nb_site_search *search, const struct nb_probe *probe,
                                 struct nb_error *error);
