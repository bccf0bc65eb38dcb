/* Something that happened to a process, as the kernel reports it. */
#pragma once

#include "os/procfs.h"

enum nb_change_kind {
    NB_CHANGE_FORK,
    NB_CHANGE_EXEC,
    NB_CHANGE_MAP,
    NB_CHANGE_EXIT, /* of its first thread */
};

struct nb_change {
    enum nb_change_kind kind;
    uint64_t time_ns;
    uint32_t pid, tid;
    uint32_t parent;   /* for a fork */
    struct nb_map map; /* for a mapping; its path is only lent */
};

/* The changes that have happened but have not been applied yet. */
struct nb_unread_changes {
    /* Shows each to `visit`, in no particular order. False if some may be missing. */
    bool (*each)(void *context, void (*visit)(void *visitor, const struct nb_change *change),
                 void *visitor);
    void *context;
};

/* Whether a process belongs to the target. */
enum nb_membership {
    NB_MEMBER,
    NB_OUTSIDER,
    NB_MEMBER_IF_KNOWN, /* there is no telling, as for a process that has gone, or an orphan */
};

struct nb_members {
    enum nb_membership (*membership)(const void *context, uint32_t pid);
    const void *context;
};
