/* The attributes of every exported OTLP resource, beside service.name. The labels point into the
 * configuration and into the struct itself. */
#pragma once

#include "report/config.h"

struct nb_resource {
    struct nb_label labels[NB_LABEL_LIMIT + 5];
    size_t count;
    char host_name[NB_LABEL_SIZE];
    char host_id[64], version[64], build_id[64];
};

/* Takes the user's labels, and then adds the built-in ones that the user has not replaced. */
void nb_resource_init(struct nb_resource *resource, const struct nb_report_config *config);
