/* The kernel's probes, through tracefs. One event there can stand for any number of places, and,
 * unlike a probe made through perf, follows a process's children. */
#pragma once

#include "base/error.h"

enum nb_probe_kind {
    NB_PROBE_TRACEPOINT,
    NB_PROBE_KERNEL,
    NB_PROBE_USER,
    NB_PROBE_USER_RETURN,
};

struct nb_tracefs {
    int root;
    int definitions[2]; /* the kernel's probes, and the user's; -1 until they are needed */
    char group[32];
};

#define NB_NO_TRACEFS ((struct nb_tracefs){-1, {-1, -1}, ""})

/* Where it is not mounted, it is mounted for us alone. Does nothing if it is open. */
NB_MUST_CHECK bool nb_tracefs_open(struct nb_tracefs *tracefs, struct nb_error *error);

/* Removes our events, which perf must have let go of. */
void nb_tracefs_close(struct nb_tracefs *tracefs);

/* Adds a place to one of our events. Sets errno on failure. */
NB_MUST_CHECK bool nb_tracefs_define(struct nb_tracefs *tracefs, enum nb_probe_kind kind,
                                     const char *event, const char *target);

/* What perf knows an event by; 0 if there is none. `event` is "GROUP:NAME". */
uint64_t nb_tracefs_id(const struct nb_tracefs *tracefs, const char *event);
