#include "profile/sample_type.h"

#include <string.h>

#define ROW(constant, ...) {__VA_ARGS__},
const struct nb_sample_type nb_sample_types[NB_TYPE_COUNT] = {NB_SAMPLE_TYPES(ROW)};

const char *nb_type_exported_unit(enum nb_type type)
{
    static const char *const names[] = {[NB_UNIT_COUNT] = "count",
                                        [NB_UNIT_MICROSECONDS] = "nanoseconds",
                                        [NB_UNIT_BYTES] = "bytes"};
    return names[nb_sample_types[type].unit];
}

uint32_t nb_type_export_factor(enum nb_type type)
{
    return nb_sample_types[type].unit == NB_UNIT_MICROSECONDS ? 1000 : 1;
}

uint32_t nb_types_in_set(const char *set)
{
    uint32_t types = 0;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++)
        types |= (uint32_t)(strcmp(nb_sample_types[type].set, set) == 0) << type;
    return types;
}

uint32_t nb_snapshot_types(void)
{
    uint32_t types = 0;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++)
        types |= (uint32_t)nb_type_is_snapshot(type) << type;
    return types;
}

uint32_t nb_level_types(void)
{
    uint32_t types = 0;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++)
        types |= (uint32_t)nb_type_is_level(type) << type;
    return types;
}

uint32_t nb_summed_types(void)
{
    uint32_t types = 0;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++)
        types |= (uint32_t)nb_type_is_summed(type) << type;
    return types;
}
