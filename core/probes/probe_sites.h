/* Parses a probe's specification, and finds the tracepoints or functions that match it.
 * Nothing is kept: a probe points into the caller's text, and a site is valid only while it
 * is being visited. */
#pragma once

#include "probes/tracefs.h"

struct nb_probe {
    enum nb_probe_kind kind;
    const char *library;   /* a name or a path; NULL for the target's files */
    const char *pattern;   /* a glob; for a tracepoint, over "CATEGORY:NAME" */
    const char *weight;    /* the name of a field; or NULL */
    const char *condition; /* such as "bytes>4096"; or NULL */
};

static inline bool nb_probe_has_fields(const struct nb_probe *probe)
{
    return probe->weight || probe->condition;
}

/* Parses `text`, such as "uprobe:libc:write,weight=arg2", and splits it in place. */
NB_MUST_CHECK bool nb_probe_parse(char *text, struct nb_probe *probe, struct nb_error *error);
const char *nb_probe_prefix(enum nb_probe_kind kind);

/* Stores the probe in its full form, as printable text. */
#define NB_PROBE_LABEL_SIZE 128
void nb_probe_label(const struct nb_probe *probe, char label[NB_PROBE_LABEL_SIZE]);

struct nb_probe_site {
    const char *name;
    /* The other fields are only for uprobes. */
    const char *path;
    int fd;
    uint64_t offset;     /* of the function, in the file */
    const char *refusal; /* why it cannot be probed; or NULL */
};

struct nb_probe_search {
    struct nb_tracefs *tracefs;
    uint32_t pid;        /* the running process to probe; or 0 */
    const char *command; /* the command that is about to be run; or NULL */
    bool (*visit)(void *context, const struct nb_probe_site *site, struct nb_error *error);
    void *context;
};

/* Visits each match until a visit fails. If nothing matches, the error suggests similar names. */
NB_MUST_CHECK bool nb_probe_sites_find(const struct nb_probe_search *search,
                                       const struct nb_probe *probe, struct nb_error *error);
