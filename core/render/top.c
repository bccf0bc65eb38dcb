/* The table of --top: the functions with the most self samples. */
#include "render/formats.h"

#define ROWS 20

static bool comes_before(const struct nb_call_tree *tree, uint32_t a, uint32_t b)
{
    return nb_call_tree_compare_names(tree, a, b) < 0;
}

/* Returns the id of the name that is listed after `previous`, or NB_NONE. */
static uint32_t next_row(const struct nb_call_tree *tree, uint32_t previous)
{
    uint32_t best = NB_NONE;
    for (uint32_t id = 0; id < tree->names.count; id++) {
        if (tree->counts[id].self > 0 &&
            (previous == NB_NONE || comes_before(tree, previous, id)) &&
            (best == NB_NONE || comes_before(tree, id, best)))
            best = id;
    }
    return best;
}

void nb_render_top(const struct nb_view *view, struct nb_writer *writer)
{
    const struct nb_call_tree *tree = nb_view_tree(view);
    if (tree->samples == 0)
        return;
    const int width = nb_type_has_times(tree->type) ? 8 : 13;
    nb_writer_format(writer, "   self   total %*s  function\n", width,
                     nb_type_has_times(tree->type) ? "samples" : nb_type_name(tree->type));
    uint32_t id = NB_NONE;
    for (int row = 0; row < ROWS && (id = next_row(tree, id)) != NB_NONE; row++) {
        struct nb_call_tree_counts counts = tree->counts[id];
        struct nb_call_tree_name name = nb_call_tree_name_of(tree, id);
        nb_writer_format(writer, "%6.1f%% %6.1f%% ",
                         100.0 * (double)counts.self / (double)tree->samples,
                         100.0 * (double)counts.total / (double)tree->samples);
        nb_render_amount_column(writer, tree->type, counts.self, width);
        nb_writer_text(writer, name.text);
        nb_writer_format(writer, "%s\n", nb_render_suffix(name));
    }
}
