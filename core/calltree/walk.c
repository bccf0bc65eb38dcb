#include "calltree/call_tree.h"

#include <stdlib.h>

static int by_parent_then_name(const void *left, const void *right, void *context)
{
    const struct nb_tally *tally = context;
    const struct nb_tally_node *a = nb_tally_node(tally, *(const uint32_t *)left);
    const struct nb_tally_node *b = nb_tally_node(tally, *(const uint32_t *)right);
    if (a->parent != b->parent)
        return NB_COMPARE(a->parent, b->parent);
    int order =
        strcmp(nb_tally_name_of(tally, a->name).text, nb_tally_name_of(tally, b->name).text);
    return order ? order : NB_COMPARE(a, b);
}

static void sort(struct nb_tally *tally)
{
    uint32_t *sorted = tally->node_scratch;
    for (uint32_t id = 0; id < tally->nodes.count; id++)
        sorted[id] = id;
    qsort_r(sorted, tally->nodes.count, sizeof(*sorted), by_parent_then_name, tally);
    tally->is_sorted = true;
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
        if (nb_tally_node(tally, sorted[middle])->parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    struct level level = {low, low, 0};
    *total = 0;
    while (level.end < tally->nodes.count &&
           nb_tally_node(tally, sorted[level.end])->parent == parent)
        *total += nb_tally_node(tally, sorted[level.end++])->total;
    return level;
}

void nb_tally_walk(struct nb_tally *tally,
                   void (*visit)(void *context, const struct nb_tally_visit *node), void *context)
{
    struct nb_tally_name path[NB_FRAME_LIMIT];
    struct level levels[NB_FRAME_LIMIT + 1];
    uint64_t below;
    if (!tally->is_sorted)
        sort(tally);
    levels[0] = children_of(tally, NB_TALLY_TOP, &below);
    for (size_t depth = 1; depth > 0;) {
        struct level *level = &levels[depth - 1];
        if (level->next == level->end) {
            depth--;
            continue;
        }
        uint32_t id = tally->node_scratch[level->next++];
        const struct nb_tally_node *node = nb_tally_node(tally, id);
        path[depth - 1] = nb_tally_name_of(tally, node->name);
        path[depth - 1].file = (uint16_t)node->file;
        levels[depth] = children_of(tally, id, &below);
        levels[depth].before = level->before;
        visit(context, &(struct nb_tally_visit){path, depth, id, level->before, node->total,
                                                node->total - below});
        level->before += node->total;
        depth++;
    }
}
