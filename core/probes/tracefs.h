/* Defines kprobes and uprobes through tracefs. One tracefs event can cover any number of sites and,
 * unlike a probe made through perf, follows a process's children. The caller owns the struct. */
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
    int definitions[2]; /* kprobe_events and uprobe_events; -1 until they are needed */
    char group[32];     /* of our events: nanobee_PID_RANDOM */
};

#define NB_NO_TRACEFS ((struct nb_tracefs){-1, {-1, -1}, ""})

/* Opens tracefs, unless it is open already. If it is not mounted, makes a private mount. */
NB_MUST_CHECK bool nb_tracefs_open(struct nb_tracefs *tracefs, struct nb_error *error);

/* Removes our events. The perf events that use them must be closed first. */
void nb_tracefs_close(struct nb_tracefs *tracefs);

/* Whether the kernel has kprobes or uprobes, and lets us define them. */
NB_MUST_CHECK bool nb_tracefs_can_define(const struct nb_tracefs *tracefs, enum nb_probe_kind kind,
                                         struct nb_error *error);

/* Adds a site, in tracefs's syntax, to one of our events. Sets errno on failure. */
NB_MUST_CHECK bool nb_tracefs_define(struct nb_tracefs *tracefs, enum nb_probe_kind kind,
                                     const char *event, const char *target);

/* Returns the id by which perf knows an event, or 0 if there is none. `event` is "GROUP:NAME". */
uint64_t nb_tracefs_id(const struct nb_tracefs *tracefs, const char *event);
