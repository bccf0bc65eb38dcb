/* Finds the systemd unit or the container that a process runs in, from the path of its cgroup. */
#pragma once

#include "base/string_set.h"

enum nb_service_source {
    NB_SERVICE_FROM_EXE,
    NB_SERVICE_FROM_UNIT,
    NB_SERVICE_FROM_CONTAINER,
    NB_SERVICE_FROM_SCRIPT,
    NB_SERVICE_FROM_CONTAINER_ID, /* with all its digits, as container.id has it */
};

#define NB_SERVICE_NONE UINT16_MAX
#define NB_SERVICE_NAME_SIZE 80

struct nb_services {
    enum nb_service_source source;
    bool reads_containers;      /* read container ids, whatever `source` is */
    bool reads_scripts;         /* read the names of scripts, and keep them in `names` too */
    struct nb_string_set names; /* unused if nothing is read */
};

/* Ids in `names`; NB_SERVICE_NONE if the process is in no unit, or in no container. */
struct nb_groups {
    uint16_t service, container;
};

#define NB_NO_GROUPS ((struct nb_groups){NB_SERVICE_NONE, NB_SERVICE_NONE})

static inline bool nb_services_are_read(const struct nb_services *services)
{
    return services->source != NB_SERVICE_FROM_EXE || services->reads_containers ||
           services->reads_scripts;
}

/* Reads a process's groups. Returns false, and leaves `groups` alone, if the process is gone. */
NB_MUST_CHECK bool nb_services_read(struct nb_services *services, uint32_t pid,
                                    struct nb_groups *groups);

static inline const char *nb_services_name(const struct nb_services *services, uint16_t id)
{
    return id == NB_SERVICE_NONE ? NULL : nb_string_set_at(&services->names, id);
}

/* Returns the innermost unit or container in a cgroup's path, or NULL. Modifies `path`. */
const char *nb_service_in(char *path, enum nb_service_source source);
