#include "profile/tally.h"

#include <stdio.h>
#include <stdlib.h>

#define ID_BITS 24
#define ID_LIMIT ((1U << ID_BITS) - 1)
#define TYPICAL_NAME_LENGTH 56
#define DROPPED 0 /* the id of that name */

struct node {
    uint32_t parent; /* NB_NONE at the top */
    uint32_t name;
    uint64_t total;
};

static struct node *node_at(const struct nb_tally *tally, uint32_t id)
{
    return nb_table_at(&tally->nodes, id);
}

static uint32_t intern_name(struct nb_tally *tally, struct nb_tally_name name)
{
    char key[1 + NB_NAME_SIZE] = {(char)('0' + name.kind)};
    memcpy(key + 1, name.text, strnlen(name.text, NB_NAME_SIZE - 1));
    return nb_strings_intern(&tally->names, key);
}

struct nb_tally_name nb_tally_name_of(const struct nb_tally *tally, uint32_t id)
{
    const char *key = nb_strings_at(&tally->names, id);
    return (struct nb_tally_name){key + 1, (enum nb_function_kind)(key[0] - '0')};
}

void nb_tally_init(struct nb_tally *tally, struct nb_arena *arena)
{
    size_t size = arena->left;
    *tally = (struct nb_tally){0};
    nb_strings_init(&tally->names, arena, nb_percent(size, 30), ID_LIMIT, TYPICAL_NAME_LENGTH);
    tally->counts = nb_arena_take(arena, tally->names.capacity * sizeof(*tally->counts));
    tally->name_scratch = nb_arena_take(arena, tally->names.capacity * sizeof(uint32_t));

    uint32_t capacity = nb_index_fit(arena->left, sizeof(struct node) + sizeof(uint32_t), ID_LIMIT);
    tally->node_scratch = nb_arena_take(arena, capacity * sizeof(uint32_t));
    nb_table_init(&tally->nodes, arena, arena->left, capacity, sizeof(struct node),
                  offsetof(struct node, total));
    nb_tally_clear(tally);
}

void nb_tally_clear(struct nb_tally *tally)
{
    memset(tally->counts, 0, tally->names.count * sizeof(*tally->counts));
    tally->samples = 0;
    nb_table_clear(&tally->nodes);
    nb_strings_clear(&tally->names);
    intern_name(tally,
                (struct nb_tally_name){nb_frame_mark_name(NB_FRAME_DROPPED), NB_FUNCTION_MARK});
}

/* ---- Making room ---- */

/* The more samples the higher, and then the older. So a caller always outranks its callees. */
static uint64_t rank(uint64_t total, uint32_t id)
{
    return NB_MIN(total, UINT64_MAX >> (ID_BITS + 1)) << ID_BITS | (ID_LIMIT - id);
}

static bool names_fit(const struct nb_tally *tally, uint64_t cutoff, unsigned percent)
{
    size_t count = 0;
    size_t bytes = 0;
    const struct nb_strings *names = &tally->names;
    for (uint32_t id = 0; id < names->count; id++) {
        if (rank(tally->counts[id].total, id) >= cutoff) {
            count++;
            bytes += (id + 1 < names->count ? names->starts[id + 1] : names->used_bytes) -
                     names->starts[id];
        }
    }
    return count <= nb_percent(names->capacity, percent) &&
           bytes <= nb_percent(names->gauge.capacity, percent);
}

static bool nodes_fit(const struct nb_tally *tally, uint64_t cutoff, unsigned percent)
{
    size_t count = 0;
    for (uint32_t id = 0; id < tally->nodes.count; id++)
        count += rank(node_at(tally, id)->total, id) >= cutoff;
    return count <= nb_percent(tally->nodes.gauge.capacity, percent);
}

static uint64_t lowest_cutoff(const struct nb_tally *tally, unsigned percent,
                              bool (*fit)(const struct nb_tally *, uint64_t, unsigned))
{
    uint64_t low = 0;
    for (uint64_t high = rank(tally->samples + 1, 0); low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (fit(tally, middle, percent))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Leaves each name's new id, or NB_NONE, in the scratch. */
static void prune_names(struct nb_tally *tally, uint64_t cutoff)
{
    uint32_t count = tally->names.count;
    uint32_t *moved = tally->name_scratch;
    for (uint32_t id = 0; id < count; id++)
        moved[id] = id == DROPPED || rank(tally->counts[id].total, id) >= cutoff ? id : NB_NONE;
    nb_strings_compact(&tally->names, moved);

    for (uint32_t id = DROPPED + 1; id < count; id++) {
        struct nb_tally_counts counts = tally->counts[id];
        tally->counts[id] = (struct nb_tally_counts){0};
        if (moved[id] != NB_NONE) {
            tally->counts[moved[id]] = counts;
        } else {
            tally->counts[DROPPED].self += counts.self;
            tally->counts[DROPPED].total += counts.self;
        }
    }
}

static uint32_t count_under(struct nb_tally *tally, uint32_t parent, uint32_t name, uint64_t total)
{
    uint32_t id = nb_table_intern(&tally->nodes, &(struct node){parent, name, 0});
    node_at(tally, id)->total += total;
    return id;
}

/* Rebuilds the table in place: a node never moves up, and comes after its parent. */
static void prune_nodes(struct nb_tally *tally, uint64_t cutoff)
{
    uint32_t count = tally->nodes.count;
    uint32_t *moved = tally->node_scratch;
    nb_table_clear(&tally->nodes);
    for (uint32_t id = 0; id < count; id++) {
        struct node old = *node_at(tally, id);
        uint32_t parent = old.parent == NB_NONE ? NB_NONE : moved[old.parent];
        uint32_t name = rank(old.total, id) >= cutoff ? tally->name_scratch[old.name] : NB_NONE;
        moved[id] = NB_NONE;
        if (old.parent != NB_NONE && parent == NB_NONE)
            continue; /* already counted with an ancestor */
        uint32_t kept = count_under(tally, parent, name == NB_NONE ? DROPPED : name, old.total);
        moved[id] = name == NB_NONE ? NB_NONE : kept;
    }
}

static void prune(struct nb_tally *tally, unsigned name_percent, unsigned node_percent)
{
    uint64_t node_cutoff = lowest_cutoff(tally, node_percent, nodes_fit);
    prune_names(tally, lowest_cutoff(tally, name_percent, names_fit));
    prune_nodes(tally, node_cutoff);
    memset(tally->name_scratch, 0, tally->names.capacity * sizeof(*tally->name_scratch));
}

/* Each fold can add a [dropped] node, so how much room a cutoff yields is only known afterwards. */
static void make_room_for_nodes(struct nb_tally *tally)
{
    uint32_t wanted = NB_MAX(tally->nodes.gauge.capacity / 8, NB_FRAME_LIMIT);
    tally->nodes.gauge.overflows++;
    for (int percent = 75; percent >= 0 && nb_table_room(&tally->nodes) < wanted; percent -= 15)
        prune(tally, 100, (unsigned)percent);
}

/* ---- Adding ---- */

static size_t intern_path(struct nb_tally *tally, const struct nb_tally_name *path, size_t depth,
                          uint32_t *ids)
{
    size_t count = 0;
    while (count < depth && (ids[count] = intern_name(tally, path[count])) != NB_NONE)
        count++;
    return count;
}

/* Every block ends in the scheduler, and every tracepoint in its handler. So those count for the
 * user's function that led there. */
static size_t leaf_of(const struct nb_tally *tally, const struct nb_tally_name *path, size_t depth)
{
    while (tally->type != NB_TYPE_CPU && depth > 1 && path[depth - 1].kind == NB_FUNCTION_KERNEL)
        depth--;
    return depth - 1;
}

void nb_tally_add(struct nb_tally *tally, const struct nb_tally_name *path, size_t depth,
                  uint64_t samples)
{
    uint32_t ids[NB_FRAME_LIMIT];
    if (nb_table_room(&tally->nodes) < depth)
        make_room_for_nodes(tally);
    size_t named = intern_path(tally, path, depth, ids);
    if (named < depth) {
        prune(tally, 80, 100);
        named = intern_path(tally, path, depth, ids);
    }
    if (named < depth)
        ids[named++] = DROPPED;

    uint32_t node = NB_NONE;
    size_t leaf = leaf_of(tally, path, named);
    tally->stamp++;
    for (size_t i = 0; i < named; i++) {
        node = count_under(tally, node, ids[i], samples);
        if (tally->name_scratch[ids[i]] != tally->stamp) /* once, however often it recurses */
            tally->counts[ids[i]].total += samples;
        tally->name_scratch[ids[i]] = tally->stamp;
        if (i == leaf)
            tally->counts[ids[i]].self += samples;
    }
    tally->samples += samples;
}

static size_t path_of(const struct nb_profile *profile, const struct nb_sample *sample,
                      struct nb_tally_name *path)
{
    uint16_t locations[NB_FRAME_LIMIT];
    size_t depth = 0;
    bool has_thread = false;
    size_t count = nb_nodes_path(&profile->nodes, sample->stack, locations);
    for (size_t n = NB_MIN(count, NB_FRAME_LIMIT - 1); n > 0; n--) { /* a store may hold anything */
        struct nb_function function = nb_profile_location(profile, locations[n - 1])->function;
        if (function.kind != NB_FUNCTION_GROUP && !has_thread) {
            path[depth++] = (struct nb_tally_name){
                nb_lexicon_string(profile->lexicon, sample->thread), NB_FUNCTION_GROUP};
            has_thread = true;
        }
        path[depth++] = (struct nb_tally_name){nb_lexicon_string(profile->lexicon, function.name),
                                               function.kind};
    }
    return depth;
}

void nb_tally_add_profile(struct nb_tally *tally, const struct nb_profile *profile)
{
    struct nb_tally_name path[NB_FRAME_LIMIT];
    for (uint32_t i = 0; i < profile->count;) {
        struct nb_run alike = nb_profile_alike(profile, i);
        nb_tally_add(tally, path, path_of(profile, &profile->samples[i], path),
                     nb_profile_value(profile, alike));
        i += alike.count;
    }
}

/* ---- Reading ---- */

uint64_t nb_tally_dropped(const struct nb_tally *tally)
{
    uint64_t samples = 0;
    for (uint32_t id = 0; id < tally->nodes.count; id++)
        samples += node_at(tally, id)->name == DROPPED ? node_at(tally, id)->total : 0;
    return samples;
}

static int by_parent_then_name(const void *left, const void *right, void *context)
{
    const struct nb_tally *tally = context;
    const struct node *a = node_at(tally, *(const uint32_t *)left);
    const struct node *b = node_at(tally, *(const uint32_t *)right);
    if (a->parent != b->parent)
        return NB_COMPARE(a->parent, b->parent);
    int order =
        strcmp(nb_tally_name_of(tally, a->name).text, nb_tally_name_of(tally, b->name).text);
    return order ? order : NB_COMPARE(a->name, b->name);
}

/* A node's children: a run of the sorted scratch. */
struct level {
    uint32_t next, end;
    uint64_t before;
};

static struct level children_of(const struct nb_tally *tally, uint32_t parent, uint64_t *total)
{
    const uint32_t *sorted = tally->node_scratch;
    uint32_t low = 0;
    for (uint32_t high = tally->nodes.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (node_at(tally, sorted[middle])->parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    struct level level = {low, low, 0};
    *total = 0;
    while (level.end < tally->nodes.count && node_at(tally, sorted[level.end])->parent == parent)
        *total += node_at(tally, sorted[level.end++])->total;
    return level;
}

void nb_tally_walk(struct nb_tally *tally,
                   void (*visit)(void *context, const struct nb_tally_visit *node), void *context)
{
    uint32_t *sorted = tally->node_scratch;
    for (uint32_t id = 0; id < tally->nodes.count; id++)
        sorted[id] = id;
    qsort_r(sorted, tally->nodes.count, sizeof(*sorted), by_parent_then_name, tally);

    struct nb_tally_name path[NB_FRAME_LIMIT];
    struct level levels[NB_FRAME_LIMIT + 1];
    uint64_t below;
    levels[0] = children_of(tally, NB_NONE, &below);
    for (size_t depth = 1; depth > 0;) {
        struct level *level = &levels[depth - 1];
        if (level->next == level->end) {
            depth--;
            continue;
        }
        uint32_t id = sorted[level->next++];
        const struct node *node = node_at(tally, id);
        path[depth - 1] = nb_tally_name_of(tally, node->name);
        levels[depth] = children_of(tally, id, &below);
        levels[depth].before = level->before;
        visit(context, &(struct nb_tally_visit){path, depth, level->before, node->total,
                                                node->total - below});
        level->before += node->total;
        depth++;
    }
}
