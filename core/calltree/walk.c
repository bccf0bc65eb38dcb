#include "calltree/call_tree.h"

#include <stdlib.h>

static int by_parent_then_name(const void *left, const void *right, void *context)
{
    const struct nb_call_tree *tree = context;
    const struct nb_call_tree_node *a = nb_call_tree_node(tree, *(const uint32_t *)left);
    const struct nb_call_tree_node *b = nb_call_tree_node(tree, *(const uint32_t *)right);
    if (a->parent != b->parent)
        return NB_COMPARE(a->parent, b->parent);
    int order =
        strcmp(nb_call_tree_name_of(tree, a->name).text, nb_call_tree_name_of(tree, b->name).text);
    return order ? order : NB_COMPARE(a, b);
}

static void sort(struct nb_call_tree *tree)
{
    uint32_t *sorted = tree->node_scratch;
    for (uint32_t id = 0; id < tree->nodes.count; id++)
        sorted[id] = id;
    qsort_r(sorted, tree->nodes.count, sizeof(*sorted), by_parent_then_name, tree);
    tree->is_sorted = true;
}

/* A node's children, as a range of the sorted node_scratch. */
struct level {
    uint32_t next, end;
    uint64_t before;
};

static struct level children_of(const struct nb_call_tree *tree, uint32_t parent, uint64_t *total)
{
    const uint32_t *sorted = tree->node_scratch;
    uint32_t low = 0;
    for (uint32_t high = tree->nodes.count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (nb_call_tree_node(tree, sorted[middle])->parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    struct level level = {low, low, 0};
    *total = 0;
    while (level.end < tree->nodes.count &&
           nb_call_tree_node(tree, sorted[level.end])->parent == parent)
        *total += nb_call_tree_node(tree, sorted[level.end++])->total;
    return level;
}

void nb_call_tree_walk(struct nb_call_tree *tree,
                       void (*visit)(void *context, const struct nb_call_tree_visit *node),
                       void *context)
{
    struct nb_call_tree_name path[NB_FRAME_LIMIT];
    struct level levels[NB_FRAME_LIMIT + 1];
    uint64_t below;
    if (!tree->is_sorted)
        sort(tree);
    levels[0] = children_of(tree, NB_CALL_TREE_TOP, &below);
    for (size_t depth = 1; depth > 0;) {
        struct level *level = &levels[depth - 1];
        if (level->next == level->end) {
            depth--;
            continue;
        }
        uint32_t id = tree->node_scratch[level->next++];
        const struct nb_call_tree_node *node = nb_call_tree_node(tree, id);
        path[depth - 1] = nb_call_tree_name_of(tree, node->name);
        path[depth - 1].file = (uint16_t)node->file;
        levels[depth] = children_of(tree, id, &below);
        levels[depth].before = level->before;
        visit(context, &(struct nb_call_tree_visit){path, depth, id, level->before, node->total,
                                                    node->total - below});
        level->before += node->total;
        depth++;
    }
}
