/* Any file as folded stacks; and what is read, through every renderer. */
#include "base/text.h"
#include "fuzz.h"
#include "render/difference.h"
#include "render/folded_reader.h"

static bool discard(void *context, const void *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return true;
}

static struct nb_call_tree *itself(void *tree, enum nb_type type)
{
    (void)type;
    return tree;
}

static void add_up(void *sum, const struct nb_call_tree_visit *node)
{
    assert(nb_text_is_clean(node->path[node->depth - 1].text));
    *(uint64_t *)sum += node->self;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static _Alignas(NB_ARENA_ALIGN) uint8_t memory[3][NB_LEAST_CALL_TREE_SIZE];
    static struct nb_folded_reader reader;
    static uint8_t buffer[NB_KIB];
    struct nb_call_tree trees[3];
    struct nb_error error;
    memset(memory, 0, sizeof(memory));
    for (size_t i = 0; i < 3; i++) {
        struct nb_arena arena = nb_arena_over(memory[i], sizeof(memory[i]));
        nb_call_tree_init(&trees[i], &arena);
    }
    for (size_t i = 0; i < 2; i++) {
        uint64_t sum = 0;
        nb_folded_reader_start(&reader, &trees[i], i == 1 && size % 2 ? &trees[2] : NULL);
        if (!nb_folded_reader_feed(&reader, (const char *)data, size >> i, &error) ||
            !nb_folded_reader_finish(&reader, &error))
            assert(strncmp(error.message, "line ", 5) == 0);
        nb_call_tree_walk(&trees[i], add_up, &sum);
        assert(sum == trees[i].samples);
    }
    if (trees[0].samples == 0 || trees[1].samples == 0)
        return 0;

    struct nb_difference difference = {&trees[0],     &trees[1],          "",
                                       &trees[2],     an_inflater().gzip, (double)(size % 3),
                                       NB_FOLDED_UNIT};
    struct nb_view view = {"", .types = 1, itself, trees, .gzip = difference.gzip};
    struct nb_writer writer = nb_writer_to(discard, NULL, buffer, sizeof(buffer));
    nb_difference_table(&difference, &writer);
    nb_difference_svg(&difference, &writer);
    nb_render_json(&view, &writer);
    nb_render_pprof(&view, &writer);
    return 0;
}
