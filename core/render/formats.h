/* The output formats of a call tree: folded stacks, SVG, JSON, HTML, pprof and the top table. Each
 * renderer streams to a writer, and has no memory of its own. */
#pragma once

#include "base/error.h"
#include "base/writer.h"
#include "calltree/call_tree.h"
#include "compress/gzip.h"

/* What follows a kernel function's name, as flame graph tools expect. */
#define NB_KERNEL_SUFFIX "_[k]"

/* A renderer's input. */
struct nb_view {
    const char *title; /* already cleaned by nb_text_clean */
    uint32_t frequency_hz;
    uint64_t start_ns, duration_ns; /* the start is in Unix time; both are 0 if unknown */

    /* A renderer uses one call tree at a time, so `tree_of` may build each on demand. */
    uint32_t types; /* a bit for each type; only one, unless the format holds all types */
    struct nb_call_tree *(*tree_of)(void *context, enum nb_type type);
    void *context;

    struct nb_gzip *gzip; /* for the formats that need it */
    enum nb_type
        shown_type; /* that pprof opens with; it has its own choice if the view lacks this */
};

typedef void nb_renderer(const struct nb_view *view, struct nb_writer *writer);

nb_renderer nb_render_folded, nb_render_svg, nb_render_json, nb_render_html, nb_render_pprof,
    nb_render_top;

struct nb_format {
    const char *ending;
    const char *media_type;
    nb_renderer *render;
    bool holds_all_types;
    bool needs_gzip;
    bool needs_files;
};

#define NB_NO_CODEGURU                                                                             \
    "nanobee does not support CodeGuru; write a .pb.gz file, or give --otlp-endpoint"

#define NB_STANDARD_OUTPUT "-"

/* Returns the format that a file name's ending asks for; NULL, with an error, if there is none. */
const struct nb_format *nb_format_of(const char *path, struct nb_error *error);

/* Returns the call tree of the view's first sample type. */
static inline struct nb_call_tree *nb_view_tree(const struct nb_view *view)
{
    return view->tree_of(view->context, (enum nb_type)__builtin_ctz(view->types));
}

/* ---- What the renderers share ---- */

#define NB_AMOUNT_SIZE 40

/* These format a value as "3 samples", "1.25 s" or "12.5 MiB". The short form omits the noun. */
const char *nb_render_amount(enum nb_type type, uint64_t value, char text[NB_AMOUNT_SIZE]);
const char *nb_render_short_amount(enum nb_type type, uint64_t value, char text[NB_AMOUNT_SIZE]);

/* Writes the short form to the right of a column, and then the gap before the next column. */
void nb_render_amount_column(struct nb_writer *writer, enum nb_type type, uint64_t value,
                             int width);

static inline const char *nb_render_suffix(struct nb_call_tree_name name)
{
    return name.kind == NB_FUNCTION_KERNEL ? NB_KERNEL_SUFFIX : "";
}

/* Writes `text` and `suffix` as one JSON string, which is safe inside an HTML script element. */
void nb_render_json_text(struct nb_writer *writer, const char *text, const char *suffix);

void nb_render_json_types(struct nb_writer *writer, uint32_t types);

/* ---- The viewer: html.c ---- */

/* The viewer's page, gzipped. If no data follows it, the page fetches data from its server. */
extern const uint8_t nb_page_gzip[], nb_page_gzip_end[];
void nb_render_page(struct nb_gzip *gzip, struct nb_writer *writer);

/* Writes a call tree as the JSON that the page reads. */
void nb_render_tree(struct nb_call_tree *tree, uint32_t frequency_hz, bool has_mixed_rates,
                    struct nb_writer *writer);

/* The page's word for a type's unit. */
static inline const char *nb_render_unit(enum nb_type type)
{
    const enum nb_unit unit = nb_sample_types[type].unit;
    return unit == NB_UNIT_COUNT   ? nb_sample_types[type].noun
           : unit == NB_UNIT_BYTES ? "bytes"
                                   : "microseconds";
}
