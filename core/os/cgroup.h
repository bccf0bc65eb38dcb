/* A version 2 cgroup, tracked by its path, because a service manager removes the cgroup and creates
 * it again each time that the service restarts. */
#pragma once

#include "base/error.h"

struct nb_cgroup {
    const char *path; /* borrowed */
    int fd;           /* of the newest cgroup at that path */
    int notify_fd;    /* readable when a folder on the path is made; -1 without inotify */
    char name[512];   /* as /proc/PID/cgroup gives it, with no slash at its end */
};

#define NB_NO_CGROUP                                                                               \
    {                                                                                              \
        .fd = -1, .notify_fd = -1                                                                  \
    }

/* The caller must call nb_cgroup_deinit even if this fails. */
NB_MUST_CHECK bool nb_cgroup_init(struct nb_cgroup *cgroup, const char *path,
                                  struct nb_error *error);
void nb_cgroup_deinit(struct nb_cgroup *cgroup);

/* If the path now leads to a new cgroup, opens the new cgroup and returns true. */
bool nb_cgroup_follow(struct nb_cgroup *cgroup);

/* Stores whether a process is in the cgroup or below it. False if the process is gone. */
NB_MUST_CHECK bool nb_cgroup_contains(const struct nb_cgroup *cgroup, uint32_t pid, bool *contains);
