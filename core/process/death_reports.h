/* What the kernel tells of deaths without any tracepoint: its log names the victims of the OOM
 * killer, and its process connector gives exit statuses. Both number processes as the initial pid
 * namespace does. The caller closes the descriptors, which never block. */
#pragma once

#include "base/base.h"

struct nb_death_report {
    uint32_t pid;
    uint32_t signal;
    /* Only the log has these. */
    uint64_t resident_bytes;
    bool is_in_cgroup; /* it was a cgroup that ran out of memory */
    char name[72];     /* of the thread, made printable */
};

/* These return -1 and set errno on failure. */
int nb_kernel_log_open(void);
int nb_exit_reports_open(void);

/* These return false when there is nothing more for now. The second skips exits with no signal. */
NB_MUST_CHECK bool nb_kernel_log_next_victim(int fd, struct nb_death_report *report);
NB_MUST_CHECK bool nb_exit_reports_next(int fd, struct nb_death_report *report);

/* Parses one record of /dev/kmsg. False unless it tells of a kill for lack of memory. */
NB_MUST_CHECK bool nb_kernel_log_parse(const char *record, struct nb_death_report *report);
