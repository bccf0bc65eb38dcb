#include "calltree/call_tree.h"

#include <assert.h>

#define TYPICAL_NAME_LENGTH 56

_Static_assert(sizeof(struct nb_tally_node) == 2 * sizeof(uint64_t), "a key has no padding");

struct key {
    char text[1 + NB_NAME_SIZE];
};

static const char *key_of(struct nb_tally_name name, struct key *key)
{
    key->text[0] = (char)('0' + name.kind);
    *(char *)mempcpy(key->text + 1, name.text, strnlen(name.text, NB_NAME_SIZE - 1)) = '\0';
    return key->text;
}

static uint32_t intern_name(struct nb_tally *tally, struct nb_tally_name name)
{
    struct key key;
    return nb_strings_intern(&tally->names, key_of(name, &key));
}

static struct nb_tally_name dropped(void)
{
    return (struct nb_tally_name){nb_frame_mark_name(NB_FRAME_DROPPED), NB_FUNCTION_MARK,
                                  NB_FILE_NONE};
}

struct nb_tally_name nb_tally_name_of(const struct nb_tally *tally, uint32_t id)
{
    const char *key = nb_strings_at(&tally->names, id);
    return (struct nb_tally_name){key + 1, (uint16_t)(key[0] - '0'), NB_FILE_NONE};
}

void nb_tally_init(struct nb_tally *tally, struct nb_arena *arena)
{
    size_t size = arena->left;
    *tally = (struct nb_tally){.memory = *arena};
    nb_strings_init(&tally->names, arena, nb_percent(size, 30), NB_TALLY_TOP, TYPICAL_NAME_LENGTH);
    tally->counts = nb_arena_take(arena, tally->names.capacity * sizeof(*tally->counts));
    tally->name_scratch = nb_arena_take(arena, tally->names.capacity * sizeof(uint32_t));

    uint32_t capacity =
        nb_index_fit(arena->left, sizeof(struct nb_tally_node) + sizeof(uint32_t), NB_TALLY_TOP);
    tally->node_scratch = nb_arena_take(arena, capacity * sizeof(uint32_t));
    nb_table_init(&tally->nodes, arena, arena->left, capacity, sizeof(struct nb_tally_node),
                  offsetof(struct nb_tally_node, total));
    intern_name(tally, dropped());
}

void nb_tally_clear(struct nb_tally *tally)
{
    memset(tally->counts, 0, tally->names.count * sizeof(*tally->counts));
    tally->samples = 0;
    nb_table_clear(&tally->nodes);
    nb_strings_clear(&tally->names);
    intern_name(tally, dropped());
}

/* Each pointer in `to` stays its own. */
void nb_tally_copy(struct nb_tally *to, const struct nb_tally *from)
{
    assert(to->memory.left == from->memory.left);
    memcpy(to->memory.next, from->memory.next, from->memory.left);
    to->names.count = from->names.count;
    to->names.used_bytes = from->names.used_bytes;
    to->nodes.count = from->nodes.count;
    to->type = from->type;
    to->samples = from->samples;
    to->stamp = from->stamp;
    to->is_sorted = from->is_sorted;
}

/* Rounding down keeps each caller at least as large as its callees. */
static void decay(uint64_t *count)
{
    *count = *count / 4 * 3 + *count % 4 * 3 / 4;
}

void nb_tally_decay(struct nb_tally *tally)
{
    decay(&tally->samples);
    for (uint32_t id = 0; id < tally->nodes.count; id++)
        decay(&nb_tally_node(tally, id)->total);
    for (uint32_t id = 0; id < tally->names.count; id++) {
        decay(&tally->counts[id].self);
        decay(&tally->counts[id].total);
    }
}

/* ---- Making room ---- */

/* The more samples the higher, and then the older. So a caller always outranks its callees.
 * When the tally's sum is too wide to fit beside an id, totals are ranked by their high bits. */
static uint64_t rank(const struct nb_tally *tally, uint64_t total, uint32_t id)
{
    int shift = NB_MAX(NB_TALLY_ID_BITS + 1 - __builtin_clzll(tally->samples | 1), 0);
    return total >> shift << NB_TALLY_ID_BITS | (NB_TALLY_TOP - id);
}

static bool names_fit(const struct nb_tally *tally, uint64_t cutoff, unsigned percent)
{
    size_t count = 0;
    size_t bytes = 0;
    const struct nb_strings *names = &tally->names;
    for (uint32_t id = 0; id < names->count; id++) {
        if (rank(tally, tally->counts[id].total, id) >= cutoff) {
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
        count += rank(tally, nb_tally_node(tally, id)->total, id) >= cutoff;
    return count <= nb_percent(tally->nodes.gauge.capacity, percent);
}

static uint64_t lowest_cutoff(const struct nb_tally *tally, unsigned percent,
                              bool (*fit)(const struct nb_tally *, uint64_t, unsigned))
{
    uint64_t low = 0;
    for (uint64_t high = rank(tally, tally->samples, 0) + 1; low < high;) {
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
    for (uint32_t id = 0; id < count; id++) {
        bool stays = id == NB_TALLY_DROPPED || rank(tally, tally->counts[id].total, id) >= cutoff;
        moved[id] = stays ? id : NB_NONE;
        if (!stays && nb_tally_name_of(tally, id).kind == NB_FUNCTION_GROUP)
            tally->counts[id].self = 0; /* it is no function, so it adds nothing to [dropped] */
    }
    nb_strings_compact(&tally->names, moved);

    for (uint32_t id = NB_TALLY_DROPPED + 1; id < count; id++) {
        struct nb_tally_counts counts = tally->counts[id];
        tally->counts[id] = (struct nb_tally_counts){0};
        if (moved[id] != NB_NONE) {
            tally->counts[moved[id]] = counts;
        } else {
            tally->counts[NB_TALLY_DROPPED].self += counts.self;
            tally->counts[NB_TALLY_DROPPED].total += counts.self;
        }
    }
}

static uint32_t count_under(struct nb_tally *tally, uint32_t parent, uint32_t name, uint16_t file,
                            uint64_t total)
{
    struct nb_tally_node key = {parent, name, name == NB_TALLY_DROPPED ? NB_FILE_NONE : file, 0};
    uint32_t id = nb_table_intern(&tally->nodes, &key);
    nb_tally_node(tally, id)->total += total;
    return id;
}

/* Rebuilds the table in place: a node never moves up, and comes after its parent. */
static void prune_nodes(struct nb_tally *tally, uint64_t cutoff)
{
    uint32_t count = tally->nodes.count;
    uint32_t *moved = tally->node_scratch;
    nb_table_clear(&tally->nodes);
    for (uint32_t id = 0; id < count; id++) {
        struct nb_tally_node old = *nb_tally_node(tally, id);
        uint32_t parent = old.parent == NB_TALLY_TOP ? NB_TALLY_TOP : moved[old.parent];
        uint32_t name =
            rank(tally, old.total, id) >= cutoff ? tally->name_scratch[old.name] : NB_NONE;
        moved[id] = NB_NONE;
        if (parent == NB_NONE)
            continue; /* already counted with an ancestor */
        uint32_t kept = count_under(tally, parent, name == NB_NONE ? NB_TALLY_DROPPED : name,
                                    old.file, old.total);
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

/* When the stamps wrap, the scratch must not hold one from the round before. */
static void next_stamp(struct nb_tally *tally)
{
    if (++tally->stamp != 0)
        return;
    memset(tally->name_scratch, 0, tally->names.capacity * sizeof(*tally->name_scratch));
    tally->stamp = 1;
}

void nb_tally_add(struct nb_tally *tally, const struct nb_tally_name *path, size_t depth,
                  uint64_t samples)
{
    uint32_t ids[NB_FRAME_LIMIT];
    samples = NB_MIN(samples, UINT64_MAX - tally->samples); /* a file may claim any value */
    if (nb_table_room(&tally->nodes) < depth)
        make_room_for_nodes(tally);
    size_t named = intern_path(tally, path, depth, ids);
    if (named < depth) {
        prune(tally, 80, 100);
        named = intern_path(tally, path, depth, ids);
    }
    if (named < depth)
        ids[named++] = NB_TALLY_DROPPED;

    uint32_t node = NB_TALLY_TOP;
    size_t leaf = leaf_of(tally, path, named);
    next_stamp(tally);
    tally->is_sorted = false;
    for (size_t i = 0; i < named; i++) {
        node = count_under(tally, node, ids[i], path[i].file, samples);
        if (tally->name_scratch[ids[i]] != tally->stamp) /* once, however often it recurses */
            tally->counts[ids[i]].total += samples;
        tally->name_scratch[ids[i]] = tally->stamp;
        if (i == leaf)
            tally->counts[ids[i]].self += samples;
    }
    tally->samples += samples;
}

/* ---- Reading ---- */

uint64_t nb_tally_dropped(const struct nb_tally *tally)
{
    uint64_t samples = 0;
    for (uint32_t id = 0; id < tally->nodes.count; id++)
        samples += nb_tally_node(tally, id)->name == NB_TALLY_DROPPED
                       ? nb_tally_node(tally, id)->total
                       : 0;
    return samples;
}

uint32_t nb_tally_find_name(const struct nb_tally *tally, struct nb_tally_name name)
{
    struct key key;
    return nb_strings_find(&tally->names, key_of(name, &key));
}

uint32_t nb_tally_find_child(const struct nb_tally *tally, uint32_t parent,
                             struct nb_tally_name name)
{
    uint32_t id = nb_tally_find_name(tally, name);
    return parent == NB_NONE || id == NB_NONE
               ? NB_NONE
               : nb_table_find(&tally->nodes, &(struct nb_tally_node){parent, id, name.file, 0});
}
