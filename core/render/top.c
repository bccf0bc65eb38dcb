#include "render/render.h"

#include <inttypes.h>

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
    const struct nb_tally *tally = view->tally;
    if (tally->samples == 0)
        return;
    nb_writer_text(writer, "   self   total  samples  function\n");
    uint32_t id = NB_NONE;
    for (int row = 0; row < ROWS && (id = next_row(tally, id)) != NB_NONE; row++) {
        struct nb_tally_counts counts = tally->counts[id];
        struct nb_tally_name name = nb_tally_name_of(tally, id);
        nb_writer_format(writer, "%6.1f%% %6.1f%% %8" PRIu64 "  ",
                         100.0 * (double)counts.self / (double)tally->samples,
                         100.0 * (double)counts.total / (double)tally->samples, counts.self);
        nb_writer_text(writer, name.text);
        nb_writer_format(writer, "%s\n", nb_render_suffix(name));
    }
}
