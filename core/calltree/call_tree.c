#include "calltree/call_tree.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#define TYPICAL_NAME_LENGTH 56

_Static_assert(sizeof(struct nb_call_tree_node) == 2 * sizeof(uint64_t), "a key has no padding");

/* A name's key is the digit of its kind, and then its text. If the key starts with this letter, a
 * source file and a line come between the two. */
#define BY_LINE 'L'

struct key {
    char text[24 + NB_NAME_SIZE];
};

static const char *key_of(struct nb_call_tree_name name, struct key *key)
{
    char *end = key->text;
    if (nb_kind_has_source(name.kind) && name.file != NB_FILE_NONE)
        end += sprintf(end, "%c%c%u %u ", BY_LINE, '0' + name.kind, name.file, name.line);
    else
        *end++ = (char)('0' + name.kind);
    *(char *)mempcpy(end, name.text, strnlen(name.text, NB_NAME_SIZE - 1)) = '\0';
    return key->text;
}

static uint32_t intern_name(struct nb_call_tree *tree, struct nb_call_tree_name name)
{
    struct key key;
    return nb_string_set_intern(&tree->names, key_of(name, &key));
}

static struct nb_call_tree_name dropped(void)
{
    return (struct nb_call_tree_name){nb_frame_mark_name(NB_FRAME_DROPPED), NB_FUNCTION_MARK,
                                      NB_FILE_NONE, 0};
}

struct nb_call_tree_name nb_call_tree_name_of(const struct nb_call_tree *tree, uint32_t id)
{
    const char *key = nb_string_set_at(&tree->names, id);
    if (key[0] != BY_LINE)
        return (struct nb_call_tree_name){key + 1, (uint16_t)(key[0] - '0'), NB_FILE_NONE, 0};
    char *end;
    const uint16_t file = (uint16_t)strtoul(key + 2, &end, 10);
    const uint32_t line = (uint32_t)strtoul(end, &end, 10);
    return (struct nb_call_tree_name){end + 1, (uint16_t)(key[1] - '0'), file, line};
}

void nb_call_tree_init(struct nb_call_tree *tree, struct nb_arena *arena)
{
    size_t size = arena->left;
    *tree = (struct nb_call_tree){.memory = *arena};
    nb_string_set_init(&tree->names, arena, nb_percent(size, 30), NB_CALL_TREE_TOP,
                       TYPICAL_NAME_LENGTH);
    tree->counts = nb_arena_take(arena, tree->names.capacity * sizeof(*tree->counts));
    tree->name_scratch = nb_arena_take(arena, tree->names.capacity * sizeof(uint32_t));

    uint32_t capacity = nb_hash_index_fit(
        arena->left, sizeof(struct nb_call_tree_node) + sizeof(uint32_t), NB_CALL_TREE_TOP);
    tree->node_scratch = nb_arena_take(arena, capacity * sizeof(uint32_t));
    nb_table_init(&tree->nodes, arena, arena->left, capacity, sizeof(struct nb_call_tree_node),
                  offsetof(struct nb_call_tree_node, total));
    intern_name(tree, dropped());
}

void nb_call_tree_clear(struct nb_call_tree *tree)
{
    memset(tree->counts, 0, tree->names.count * sizeof(*tree->counts));
    memset(tree->name_scratch, 0, tree->names.count * sizeof(*tree->name_scratch));
    tree->samples = 0;
    nb_table_clear(&tree->nodes);
    nb_string_set_clear(&tree->names);
    intern_name(tree, dropped());
}

/* Copies the arena and the counters; the pointers in `to` keep pointing into its own arena. */
void nb_call_tree_copy(struct nb_call_tree *to, const struct nb_call_tree *from)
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

void nb_call_tree_decay(struct nb_call_tree *tree)
{
    decay(&tree->samples);
    for (uint32_t id = 0; id < tree->nodes.count; id++)
        decay(&nb_call_tree_node(tree, id)->total);
    for (uint32_t id = 0; id < tree->names.count; id++) {
        decay(&tree->counts[id].self);
        decay(&tree->counts[id].total);
    }
}

/* ---- Making room ---- */

/* Ranks by total, older ids winning ties, so that a caller always outranks its callees. When the
 * tree's sum is too wide to fit beside an id, only the high bits of the totals count. */
static uint64_t rank(const struct nb_call_tree *tree, uint64_t total, uint32_t id)
{
    int shift = NB_MAX(NB_CALL_TREE_ID_BITS + 1 - __builtin_clzll(tree->samples | 1), 0);
    return total >> shift << NB_CALL_TREE_ID_BITS | (NB_CALL_TREE_TOP - id);
}

/* For types other than CPU time, the kernel's frames say less than the user's (see
 * nb_call_tree_add_to), and so are folded sooner. */
static uint64_t node_rank(const struct nb_call_tree *tree, uint64_t total, uint32_t id,
                          uint32_t name)
{
    const bool says_less = !nb_type_has_times(tree->type) &&
                           nb_call_tree_name_of(tree, name).kind == NB_FUNCTION_KERNEL;
    return rank(tree, says_less ? total / 8 : total, id);
}

static bool names_fit(const struct nb_call_tree *tree, uint64_t cutoff, unsigned percent)
{
    size_t count = 0;
    size_t bytes = 0;
    const struct nb_string_set *names = &tree->names;
    for (uint32_t id = 0; id < names->count; id++) {
        if (rank(tree, tree->counts[id].total, id) >= cutoff) {
            count++;
            bytes += (id + 1 < names->count ? names->starts[id + 1] : names->used_bytes) -
                     names->starts[id];
        }
    }
    return count <= nb_percent(names->capacity, percent) &&
           bytes <= nb_percent(names->gauge.capacity, percent);
}

static bool nodes_fit(const struct nb_call_tree *tree, uint64_t cutoff, unsigned percent)
{
    size_t count = 0;
    for (uint32_t id = 0; id < tree->nodes.count; id++) {
        const struct nb_call_tree_node *node = nb_call_tree_node(tree, id);
        count += node_rank(tree, node->total, id, node->name) >= cutoff;
    }
    return count <= nb_percent(tree->nodes.gauge.capacity, percent);
}

static uint64_t lowest_cutoff(const struct nb_call_tree *tree, unsigned percent,
                              bool (*fit)(const struct nb_call_tree *, uint64_t, unsigned))
{
    uint64_t low = 0;
    for (uint64_t high = rank(tree, tree->samples, 0) + 1; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        if (fit(tree, middle, percent))
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Removes the names that rank below `cutoff`. Leaves each new id, or NB_NONE, in name_scratch. */
static void prune_names(struct nb_call_tree *tree, uint64_t cutoff)
{
    uint32_t count = tree->names.count;
    uint32_t *new_ids = tree->name_scratch;
    for (uint32_t id = 0; id < count; id++) {
        bool stays = id == NB_CALL_TREE_DROPPED || rank(tree, tree->counts[id].total, id) >= cutoff;
        new_ids[id] = stays ? id : NB_NONE;
        if (!stays && nb_call_tree_name_of(tree, id).kind == NB_FUNCTION_GROUP)
            tree->counts[id].self = 0; /* a group is not a function, so adds nothing to [dropped] */
    }
    nb_string_set_compact(&tree->names, new_ids);

    for (uint32_t id = NB_CALL_TREE_DROPPED + 1; id < count; id++) {
        struct nb_call_tree_counts counts = tree->counts[id];
        tree->counts[id] = (struct nb_call_tree_counts){0};
        if (new_ids[id] != NB_NONE) {
            tree->counts[new_ids[id]] = counts;
        } else {
            tree->counts[NB_CALL_TREE_DROPPED].self += counts.self;
            tree->counts[NB_CALL_TREE_DROPPED].total += counts.self;
        }
    }
}

static uint32_t add_to_child(struct nb_call_tree *tree, uint32_t parent, uint32_t name,
                             uint16_t file, uint64_t total)
{
    struct nb_call_tree_node key = {parent, name,
                                    name == NB_CALL_TREE_DROPPED ? NB_FILE_NONE : file, 0};
    uint32_t id = nb_table_intern(&tree->nodes, &key);
    nb_call_tree_node(tree, id)->total += total;
    return id;
}

/* Folds the nodes that rank below `cutoff`. This works in place, because no node's id grows. */
static void prune_nodes(struct nb_call_tree *tree, uint64_t cutoff)
{
    uint32_t count = tree->nodes.count;
    uint32_t *new_ids = tree->node_scratch;
    nb_table_clear(&tree->nodes);
    for (uint32_t id = 0; id < count; id++) {
        struct nb_call_tree_node old = *nb_call_tree_node(tree, id);
        uint32_t parent = old.parent == NB_CALL_TREE_TOP ? NB_CALL_TREE_TOP : new_ids[old.parent];
        uint32_t name = tree->name_scratch[old.name];
        if (name != NB_NONE && node_rank(tree, old.total, id, name) < cutoff)
            name = NB_NONE;
        new_ids[id] = NB_NONE;
        if (parent == NB_NONE)
            continue; /* already counted with an ancestor */
        uint32_t kept = add_to_child(tree, parent, name == NB_NONE ? NB_CALL_TREE_DROPPED : name,
                                     old.file, old.total);
        new_ids[id] = name == NB_NONE ? NB_NONE : kept;
    }
}

static void prune(struct nb_call_tree *tree, unsigned name_percent, unsigned node_percent)
{
    uint64_t node_cutoff = lowest_cutoff(tree, node_percent, nodes_fit);
    prune_names(tree, lowest_cutoff(tree, name_percent, names_fit));
    prune_nodes(tree, node_cutoff);
    memset(tree->name_scratch, 0, tree->names.capacity * sizeof(*tree->name_scratch));
}

/* Each fold can add a [dropped] node, so how much room a cutoff yields is only known afterwards. */
static void make_room_for_nodes(struct nb_call_tree *tree)
{
    uint32_t wanted = NB_MAX(tree->nodes.gauge.capacity / 8, NB_FRAME_LIMIT);
    tree->nodes.gauge.overflows++;
    for (int percent = 75; percent >= 0 && nb_table_room(&tree->nodes) < wanted; percent -= 15)
        prune(tree, 100, (unsigned)percent);
}

/* ---- Adding ---- */

static size_t intern_path(struct nb_call_tree *tree, const struct nb_call_tree_name *path,
                          size_t depth, uint32_t *ids)
{
    size_t count = 0;
    while (count < depth && (ids[count] = intern_name(tree, path[count])) != NB_NONE)
        count++;
    return count;
}

/* When the stamp wraps around, old stamps must be cleared from name_scratch. */
static void next_stamp(struct nb_call_tree *tree)
{
    if (++tree->stamp != 0)
        return;
    memset(tree->name_scratch, 0, tree->names.capacity * sizeof(*tree->name_scratch));
    tree->stamp = 1;
}

/* Every wait ends in the scheduler, and every tracepoint in its handler, so for types other than
 * CPU the self count goes to the innermost user frame. */
void nb_call_tree_add_to(struct nb_call_tree *tree, uint32_t leaf, uint64_t samples)
{
    bool has_self = false;
    samples = NB_MIN(samples, UINT64_MAX - tree->samples); /* a file may claim any value */
    next_stamp(tree);
    for (uint32_t id = leaf; id != NB_CALL_TREE_TOP;) {
        struct nb_call_tree_node *node = nb_call_tree_node(tree, id);
        struct nb_call_tree_counts *counts = &tree->counts[node->name];
        id = node->parent;
        node->total += samples;
        if (tree->name_scratch[node->name] != tree->stamp) /* count a recursive function once */
            counts->total += samples;
        tree->name_scratch[node->name] = tree->stamp;
        if (!has_self && (nb_type_has_times(tree->type) || id == NB_CALL_TREE_TOP ||
                          nb_call_tree_name_of(tree, node->name).kind != NB_FUNCTION_KERNEL)) {
            counts->self += samples;
            has_self = true;
        }
    }
    tree->is_sorted = false;
    tree->samples += samples;
}

bool nb_call_tree_has_room(const struct nb_call_tree *tree, size_t depth)
{
    const struct nb_string_set *names = &tree->names;
    return nb_table_room(&tree->nodes) >= depth && names->capacity - names->count >= depth &&
           names->gauge.capacity - names->used_bytes >= depth * sizeof(struct key);
}

uint32_t nb_call_tree_make_child(struct nb_call_tree *tree, uint32_t parent,
                                 struct nb_call_tree_name name)
{
    return add_to_child(tree, parent, intern_name(tree, name), name.file, 0);
}

void nb_call_tree_add(struct nb_call_tree *tree, const struct nb_call_tree_name *path, size_t depth,
                      uint64_t samples)
{
    uint32_t ids[NB_FRAME_LIMIT];
    if (nb_table_room(&tree->nodes) < depth)
        make_room_for_nodes(tree);
    size_t named = intern_path(tree, path, depth, ids);
    if (named < depth) {
        prune(tree, 80, 100);
        named = intern_path(tree, path, depth, ids);
    }
    if (named < depth)
        ids[named++] = NB_CALL_TREE_DROPPED;

    uint32_t node = NB_CALL_TREE_TOP;
    for (size_t i = 0; i < named; i++)
        node = add_to_child(tree, node, ids[i], path[i].file, 0);
    nb_call_tree_add_to(tree, node, samples);
}

/* ---- Reading ---- */

int nb_call_tree_compare_names(const struct nb_call_tree *tree, uint32_t a, uint32_t b)
{
    const struct nb_call_tree_counts *counts = tree->counts;
    const int order =
        counts[a].self != counts[b].self ? NB_COMPARE(counts[b].self, counts[a].self)
        : counts[a].total != counts[b].total
            ? NB_COMPARE(counts[b].total, counts[a].total)
            : strcmp(nb_call_tree_name_of(tree, a).text, nb_call_tree_name_of(tree, b).text);
    return order ? order : NB_COMPARE(a, b);
}

uint64_t nb_call_tree_dropped(const struct nb_call_tree *tree)
{
    uint64_t samples = 0;
    for (uint32_t id = 0; id < tree->nodes.count; id++)
        samples += nb_call_tree_node(tree, id)->name == NB_CALL_TREE_DROPPED
                       ? nb_call_tree_node(tree, id)->total
                       : 0;
    return samples;
}

uint32_t nb_call_tree_find_name(const struct nb_call_tree *tree, struct nb_call_tree_name name)
{
    struct key key;
    return nb_string_set_find(&tree->names, key_of(name, &key));
}

uint32_t nb_call_tree_find_child(const struct nb_call_tree *tree, uint32_t parent,
                                 struct nb_call_tree_name name)
{
    uint32_t id = nb_call_tree_find_name(tree, name);
    return parent == NB_NONE || id == NB_NONE
               ? NB_NONE
               : nb_table_find(&tree->nodes, &(struct nb_call_tree_node){parent, id, name.file, 0});
}
