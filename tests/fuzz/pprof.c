/* Any bytes as a pprof file. */
#include "base/text.h"
#include "fuzz.h"
#include "render/pprof_reader.h"

static void add_up(void *sum, const struct nb_call_tree_visit *node)
{
    assert(nb_text_is_clean(node->path[node->depth - 1].text));
    *(uint64_t *)sum += node->self;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static _Alignas(NB_ARENA_ALIGN)
        uint8_t memory[NB_LEAST_CALL_TREE_SIZE + NB_LEAST_PPROF_SCRATCH];
    struct nb_arena scratch = nb_arena_over(memset(memory, 0, sizeof(memory)), sizeof(memory));
    struct nb_arena for_tree = nb_arena_split(&scratch, NB_LEAST_CALL_TREE_SIZE);
    struct nb_call_tree tree;
    struct nb_pprof_column column;
    uint64_t sum = 0;
    nb_call_tree_init(&tree, &for_tree);
    if (nb_pprof_read(data, size, size % 2 ? "cpu" : NULL, scratch, &tree, &column,
                      &(struct nb_error){0}))
        assert(nb_text_is_clean(column.name) && nb_text_is_clean(column.unit));
    nb_call_tree_walk(&tree, add_up, &sum);
    assert(sum == tree.samples);
    return 0;
}
