/* The HTML viewer, whose sources are in page/. An .html file is the page, followed by its data. */
#include "render/difference.h"

#include <inttypes.h>

void nb_render_page(struct nb_gzip *gzip, struct nb_writer *writer)
{
    nb_gzip_decompress(gzip, nb_page_gzip, (size_t)(nb_page_gzip_end - nb_page_gzip), writer);
}

struct listing {
    const struct nb_call_tree *tree;
    struct nb_writer *writer;
    const char *comma;
};

static void list_frame(void *context, const struct nb_call_tree_visit *node)
{
    struct listing *listing = context;
    nb_writer_format(listing->writer, "%s%zu,%u,%" PRIu64, listing->comma, node->depth,
                     (unsigned)nb_call_tree_node(listing->tree, node->id)->name, node->total);
    listing->comma = ",";
}

/* Each name starts with a digit for its kind. `counts` has a self count and a total for each name.
 * `frames` is a flat array that holds a depth, a name's index and a total for each frame, callers
 * first. */
void nb_render_tree(struct nb_call_tree *tree, uint32_t frequency_hz, bool has_mixed_rates,
                    struct nb_writer *writer)
{
    nb_writer_format(writer, "{\"type\":\"%s\",\"unit\":\"%s\",\"frequency_hz\":%u,%s\"counts\":[",
                     nb_type_name(tree->type), nb_render_unit(tree->type), frequency_hz,
                     has_mixed_rates ? "\"has_mixed_rates\":true," : "");
    for (uint32_t id = 0; id < tree->names.count; id++)
        nb_writer_format(writer, "%s%" PRIu64 ",%" PRIu64, id ? "," : "", tree->counts[id].self,
                         tree->counts[id].total);
    nb_writer_text(writer, "],\"names\":[");
    for (uint32_t id = 0; id < tree->names.count; id++) {
        nb_writer_text(writer, id > 0 ? "," : "");
        nb_render_json_text(writer, nb_string_set_at(&tree->names, id), "");
    }
    nb_writer_text(writer, "],\"frames\":[");
    nb_call_tree_walk(tree, list_frame, &(struct listing){tree, writer, ""});
    nb_writer_text(writer, "]}");
}

static void begin_data(struct nb_gzip *gzip, const char *title, struct nb_writer *writer)
{
    nb_render_page(gzip, writer);
    nb_writer_text(writer, "<script id=\"data\" type=\"application/json\">{\"title\":");
    nb_render_json_text(writer, title, "");
}

void nb_render_html(const struct nb_view *view, struct nb_writer *writer)
{
    const char *comma = "";
    begin_data(view->gzip, view->title, writer);
    nb_writer_format(writer, ",\"frequency_hz\":%u,\"trees\":[", view->frequency_hz);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (!nb_types_have(view->types, type))
            continue;
        nb_writer_text(writer, comma);
        nb_render_tree(view->tree_of(view->context, type), view->frequency_hz, false, writer);
        comma = ",\n";
    }
    nb_writer_text(writer, "]}</script>\n");
}

void nb_difference_html(const struct nb_difference *difference, struct nb_writer *writer)
{
    begin_data(difference->gzip, difference->title, writer);
    nb_writer_format(writer, ",\"scale\":%.9g,\"before\":", difference->scale);
    nb_render_tree(difference->before, 0, false, writer);
    nb_writer_text(writer, ",\n\"trees\":[");
    nb_render_tree(difference->after, 0, false, writer);
    nb_writer_text(writer, "]}</script>\n");
}
