/* The files and tables that show a call tree. Each streams to a writer, and has no memory of its
 * own.
 */
#pragma once

#include "base/error.h"
#include "base/writer.h"
#include "calltree/call_tree.h"
#include "compress/gzip.h"

/* What follows a kernel function's name, as flame graph tools expect. */
#define NB_KERNEL_SUFFIX "_[k]"

struct nb_view {
    const char *title; /* as text */
    uint32_t frequency_hz;
    uint64_t start_ns, duration_ns; /* in Unix time; 0 if unknown */

    /* Only one call tree is in use at a time, so it may be made when it is asked for. */
    uint32_t types; /* a bit for each; just one, unless the format holds all */
    struct nb_call_tree *(*tree_of)(void *context, enum nb_type type);
    void *context;

    struct nb_gzip *gzip; /* for the formats that need it */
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

#define NB_STANDARD_OUTPUT "-"

/* The format that a file name's ending asks for. NULL if there is none. */
const struct nb_format *nb_format_of(const char *path, struct nb_error *error);

/* That of the first of the view's types. */
static inline struct nb_call_tree *nb_view_tree(const struct nb_view *view)
{
    return view->tree_of(view->context, (enum nb_type)__builtin_ctz(view->types));
}

/* ---- What the renderers share ---- */

#define NB_AMOUNT_SIZE 40

/* As "3 samples", "1.25 s" or "12.5 MiB"; and for a column, the same without a noun. */
const char *nb_render_amount(enum nb_type type, uint64_t value, char text[NB_AMOUNT_SIZE]);
const char *nb_render_short_amount(enum nb_type type, uint64_t value, char text[NB_AMOUNT_SIZE]);

static inline const char *nb_render_suffix(struct nb_call_tree_name name)
{
    return name.kind == NB_FUNCTION_KERNEL ? NB_KERNEL_SUFFIX : "";
}

/* In quotes, and safe inside a page's script. */
void nb_render_json_text(struct nb_writer *writer, const char *text, const char *suffix);

void nb_render_json_types(struct nb_writer *writer, uint32_t types);

/* ---- The viewer: html.c ---- */

/* The page, gzipped. With no data after it, it asks its server for some. */
extern const uint8_t nb_page_gzip[], nb_page_gzip_end[];
void nb_render_page(struct nb_gzip *gzip, struct nb_writer *writer);

/* A call tree in the JSON that the page reads. */
void nb_render_tree(struct nb_call_tree *tree, struct nb_writer *writer);
