#include "render/render.h"

#define ROWS 20

static bool comes_before(const struct nb_tally *tally, uint32_t a, uint32_t b)
{
    if (tally->counts[a].self != tally->counts[b].self)
        return tally->counts[a].self > tally->counts[b].self;
    return a < b;
}

/* The function that is listed after `previous`, or NB_NONE. */
static uint32_t next_row(const struct nb_tally *tally, uint32_t previous)
{
    uint32_t best = NB_NONE;
    for (uint32_t id = 0; id < tally->names.count; id++) {
        if (tally->counts[id].self > 0 &&
            (previous == NB_NONE || comes_before(tally, previous, id)) &&
            (best == NB_NONE || comes_before(tally, id, best)))
            best = id;
    }
    return best;
}

void nb_render_top(const struct nb_view *view, struct nb_writer *writer)
{
    const struct nb_tally *tally = nb_view_tally(view);
    if (tally->samples == 0)
        return;
    const int width = tally->type == NB_TYPE_CPU ? 8 : 13;
    nb_writer_format(writer, "   self   total %*s  function\n", width,
                     tally->type == NB_TYPE_CPU ? "samples" : nb_type_name(tally->type));
    uint32_t id = NB_NONE;
    for (int row = 0; row < ROWS && (id = next_row(tally, id)) != NB_NONE; row++) {
        struct nb_tally_counts counts = tally->counts[id];
        struct nb_tally_name name = nb_tally_name_of(tally, id);
        char amount[NB_AMOUNT_SIZE];
        nb_render_figure(tally->type, counts.self, amount);
        nb_writer_format(writer, "%6.1f%% %6.1f%% %*s  ",
                         100.0 * (double)counts.self / (double)tally->samples,
                         100.0 * (double)counts.total / (double)tally->samples,
                         width + (strstr(amount, "\u00b5") != NULL), amount);
        nb_writer_text(writer, name.text);
        nb_writer_format(writer, "%s\n", nb_render_suffix(name));
    }
}
