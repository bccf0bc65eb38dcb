/* The attributes that every exported resource has, beside its service.name. */
#pragma once

#include "report/config.h"

struct nb_resource {
    struct nb_label labels[NB_LABEL_LIMIT + 5];
    size_t count;
    char host_name[NB_LABEL_SIZE];
    char host_id[64], version[64], build_id[64];
};

/* The user's labels, and then those of ours that they have not replaced. */
void nb_resource_init(struct nb_resource *resource, const struct nb_report_config *config);
