/* The local views of a tally. Each streams to a writer and needs no memory of its own. */
#pragma once

#include "os/writer.h"
#include "profile/tally.h"

/* What follows a kernel function's name, as flame graph tools expect. */
#define NB_KERNEL_SUFFIX "_[k]"

struct nb_view {
    struct nb_tally *tally;
    const char *title; /* as text */
    uint32_t frequency_hz;
};

typedef void nb_renderer(const struct nb_view *view, struct nb_writer *writer);

nb_renderer nb_render_folded, nb_render_svg, nb_render_top;

/* The renderer that a file name's ending asks for. */
NB_MUST_CHECK bool nb_render_choose(const char *path, nb_renderer **renderer,
                                    struct nb_error *error);

#define NB_AMOUNT_SIZE 40

/* As "3 samples", "1.25 s" or "12.5 MiB". */
const char *nb_render_amount(enum nb_type type, uint64_t value, char text[NB_AMOUNT_SIZE]);

static inline const char *nb_render_suffix(struct nb_tally_name name)
{
    return name.kind == NB_FUNCTION_KERNEL ? NB_KERNEL_SUFFIX : "";
}
