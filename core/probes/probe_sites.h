/* Finds the tracepoints, functions or lines that match a probe. Nothing is kept: a site is valid
 * only while it is being visited. */
#pragma once

#include "probes/probe.h"

struct nb_probe_site {
    const char *name;
    uint32_t inside; /* bytes from the start of the function */
    /* The other fields are only for uprobes. */
    const char *path;
    int fd;
    uint64_t offset;     /* of the site, in the file */
    const char *refusal; /* why it cannot be probed; or NULL */
};

struct nb_probe_search {
    struct nb_tracefs *tracefs;
    uint32_t pid;        /* the running process to probe; or 0 */
    const char *command; /* the command that is about to be run; or NULL */
    bool (*visit)(void *context, const struct nb_probe_site *site, struct nb_error *error);
    void *context;
    const char *const *debug_folders; /* for a line; the list ends in NULL */
};

/* Visits each match until a visit fails. If nothing matches, the error suggests similar names. */
NB_MUST_CHECK bool nb_probe_sites_find(const struct nb_probe_search *search,
                                       const struct nb_probe *probe, struct nb_error *error);
