#include "profile/reduce.h"

void nb_profile_cut(struct nb_profile *profile, uint32_t from_ms, uint32_t to_ms)
{
    if (profile->is_coarse)
        return;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < profile->count; i++) {
        struct nb_sample sample = profile->samples[i];
        sample.time_ms -= from_ms;
        if (sample.time_ms < to_ms - from_ms)
            profile->samples[kept++] = sample;
    }
    profile->count = kept;
    profile->start_ns += from_ms * NB_NS_PER_MS;
    profile->duration_ms = to_ms - from_ms;
}

bool nb_profile_halve(struct nb_profile *profile)
{
    uint32_t first_ms = UINT32_MAX;
    uint32_t last_ms = 0;
    for (uint32_t i = 0; !profile->is_coarse && i < profile->count; i++) {
        first_ms = NB_MIN(first_ms, profile->samples[i].time_ms);
        last_ms = NB_MAX(last_ms, profile->samples[i].time_ms);
    }
    if (first_ms < last_ms)
        nb_profile_cut(profile, 0, last_ms - (last_ms - first_ms) / 2);
    return first_ms < last_ms;
}

void nb_profile_coarsen(struct nb_profile *profile)
{
    profile->is_coarse = true;
    nb_profile_sort(profile);
}

/* ---- Folding. Tables are rebuilt in place, which is safe because no entry's id grows. ---- */

static uint16_t saturated(uint32_t total)
{
    return (uint16_t)NB_MIN(total, UINT16_MAX);
}

/* Stores 16-bit node totals in by_node. Returns the greatest, ignoring [dropped] nodes. */
static uint16_t count_totals(struct nb_profile *profile)
{
    uint16_t *totals = profile->by_node;
    uint16_t greatest = 0;
    memset(totals, 0, profile->nodes.count * sizeof(*totals));
    uint64_t unit = nb_type_has_times(profile->type)
                        ? 1
                        : nb_profile_value(profile, nb_profile_all(profile)) / UINT16_MAX + 1;
    for (uint32_t i = 0; i < profile->count; i++) {
        uint64_t weight =
            (nb_profile_value(profile, (struct nb_sample_range){i, 1}) + unit - 1) / unit;
        uint16_t *total = &totals[profile->samples[i].stack];
        *total = saturated(*total + (uint32_t)weight);
    }
    for (uint32_t id = profile->nodes.count; id-- > 0;) {
        const struct nb_node *node = nb_profile_node(profile, id);
        if (node->parent != NB_ROOT)
            totals[node->parent] = saturated(totals[node->parent] + totals[id]);
        if (node->item != NB_LOCATION_DROPPED)
            greatest = NB_MAX(greatest, totals[id]);
    }
    return greatest;
}

/* Folds the nodes with totals below `least`, and replaces the totals in by_node with new ids. */
static void fold_nodes(struct nb_profile *profile, uint32_t least)
{
    uint16_t *new_ids = profile->by_node;
    uint32_t count = profile->nodes.count;
    nb_table_clear(&profile->nodes);
    for (uint32_t id = 0; id < count; id++) {
        struct nb_node node = *nb_profile_node(profile, id);
        if (new_ids[id] == 0)
            continue;
        node.parent = node.parent == NB_ROOT ? NB_ROOT : new_ids[node.parent];
        node.item = new_ids[id] < least ? NB_LOCATION_DROPPED : node.item;
        bool under_dropped = node.parent != NB_ROOT &&
                             nb_profile_node(profile, node.parent)->item == NB_LOCATION_DROPPED;
        new_ids[id] =
            under_dropped ? node.parent : (uint16_t)nb_table_intern(&profile->nodes, &node);
    }
    for (uint32_t i = 0; i < profile->count; i++)
        profile->samples[i].stack = new_ids[profile->samples[i].stack];
}

static void drop_unused_locations(struct nb_profile *profile)
{
    uint16_t *new_ids = profile->by_location;
    uint32_t count = profile->locations.count;
    nb_profile_mark_used(profile, nb_profile_all(profile));
    nb_table_clear(&profile->locations);
    for (uint32_t id = 0; id < count; id++) {
        struct nb_location location = *nb_profile_location(profile, id);
        if (new_ids[id] || id == NB_LOCATION_DROPPED)
            new_ids[id] = (uint16_t)nb_table_intern(&profile->locations, &location);
    }
}

/* Rebuilds the nodes with the new location ids in by_location, and updates the samples. */
static void renumber_nodes(struct nb_profile *profile)
{
    uint32_t count = profile->nodes.count;
    nb_table_clear(&profile->nodes);
    for (uint32_t id = 0; id < count; id++) {
        struct nb_node node = *nb_profile_node(profile, id);
        node.parent = node.parent == NB_ROOT ? NB_ROOT : profile->by_node[node.parent];
        node.item = profile->by_location[node.item];
        profile->by_node[id] = (uint16_t)nb_table_intern(&profile->nodes, &node);
    }
    for (uint32_t i = 0; i < profile->count; i++)
        profile->samples[i].stack = profile->by_node[profile->samples[i].stack];
    nb_profile_sort(profile);
}

bool nb_profile_fold_more(struct nb_profile *profile, uint32_t *least)
{
    if (count_totals(profile) == 0 || *least > UINT16_MAX)
        return false;
    *least = NB_MAX(*least + 1 + *least / 4, 2);
    fold_nodes(profile, *least);
    drop_unused_locations(profile);
    renumber_nodes(profile);
    return true;
}

void nb_profile_drop_addresses(struct nb_profile *profile)
{
    struct nb_string_table *string_table = profile->string_table;
    uint32_t count = profile->locations.count;
    nb_table_clear(&profile->locations);
    for (uint32_t id = 0; id < count; id++) {
        struct nb_location location = *nb_profile_location(profile, id);
        location.offset = 0;
        struct nb_code_file binary = {
            .name = nb_string_table_file(string_table, location.function.file)->name};
        uint32_t file = nb_table_intern(&string_table->files, &binary);
        location.function.file = file == NB_NONE ? NB_FILE_NONE : (uint16_t)file;
        profile->by_location[id] = (uint16_t)nb_table_intern(&profile->locations, &location);
    }
    renumber_nodes(profile);
}
