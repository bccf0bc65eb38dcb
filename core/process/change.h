/* The changes to a process that the kernel reports, and callbacks that the process table needs. */
#pragma once

#include "os/procfs.h"

enum nb_change_kind {
    NB_CHANGE_FORK,
    NB_CHANGE_EXEC,
    NB_CHANGE_MAP,
    NB_CHANGE_EXIT, /* of the process's main thread */
};

struct nb_change {
    enum nb_change_kind kind;
    uint64_t time_ns;
    uint32_t pid, tid;
    uint32_t parent;   /* for a fork */
    struct nb_map map; /* for a mapping; the path is borrowed */
};

/* The changes that have happened but have not been applied yet. */
struct nb_unread_changes {
    /* Calls `visit` for each change, in no particular order. False if some may be missing. */
    bool (*each)(void *context, void (*visit)(void *visitor, const struct nb_change *change),
                 void *visitor);
    void *context;
};

/* Whether a process belongs to the target. */
enum nb_membership {
    NB_MEMBER,
    NB_NON_MEMBER,
    NB_MEMBER_IF_KNOWN, /* cannot be told, as for a process that has exited, or an orphan */
};

struct nb_members {
    enum nb_membership (*membership)(const void *context, uint32_t pid);
    const void *context;
};
