/* The systemd unit or the container that a process runs in, as its cgroup tells. */
#pragma once

#include "base/strings.h"

enum nb_service_source {
    NB_SERVICE_FROM_EXE,
    NB_SERVICE_FROM_UNIT,
    NB_SERVICE_FROM_CONTAINER,
};

#define NB_SERVICE_NONE UINT16_MAX

struct nb_services {
    enum nb_service_source source;
    struct nb_strings names; /* unused for NB_SERVICE_FROM_EXE */
};

/* Stores the id of its name, or NB_SERVICE_NONE if it is in none. False if the process is gone. */
NB_MUST_CHECK bool nb_services_read(struct nb_services *services, uint32_t pid, uint16_t *id);

/* The name in a cgroup's path, which it may change; NULL if there is none. */
const char *nb_service_in(char *path, enum nb_service_source source);
