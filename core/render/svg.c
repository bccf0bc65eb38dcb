/* A flame graph, hanging from its root so that the controls and the widest frames are on the first
 * screen however deep the stacks go. It is complete without its script, which adds zoom and search.
 */
#include "render/render.h"

#include <inttypes.h>

extern const char nb_flame_css[], nb_flame_js[];

/* In pixels. flame.js has the same. */
#define WIDTH 1200
#define MARGIN 10
#define TOP 58
#define ROW 17
#define CHARACTER 6.7

struct graph {
    struct nb_writer *writer;
    enum nb_type type;
    uint64_t samples;
    size_t depth;
};

static void put_escaped(struct nb_writer *writer, const char *text, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (strchr("<>&\"'", text[i]))
            nb_writer_format(writer, "&#%d;", text[i]);
        else
            nb_writer_put(writer, &text[i], 1);
    }
}

/* The bytes that the first `count` characters take. */
static size_t prefix_size(const char *text, size_t count)
{
    size_t size = 0;
    for (; text[size] && count > 0; count--) {
        do
            size++;
        while ((text[size] & 0xc0) == 0x80);
    }
    return size;
}

static void put_label(struct nb_writer *writer, const char *text, double width)
{
    size_t room = width > 4 * CHARACTER ? (size_t)((width - 6) / CHARACTER) : 0;
    if (room == 0)
        return;
    bool fits = text[prefix_size(text, room)] == '\0';
    put_escaped(writer, text, prefix_size(text, fits ? room : room - 1));
    nb_writer_text(writer, fits ? "" : "\u2026");
}

/* Warm for user code and blue for the kernel, varied by name so that neighbours differ. */
static uint32_t colour_of(struct nb_tally_name name)
{
    static const uint32_t user[] = {0xf9c74f, 0xf8b24a, 0xf6a04d, 0xf4905a, 0xfad370, 0xf5ab6e};
    static const uint32_t kernel[] = {0x8ecae6, 0x9fd4e3, 0x84bbe8};
    uint32_t hash = nb_hash(name.text, strlen(name.text));
    switch (name.kind) {
    case NB_FUNCTION_USER:
        return user[nb_hash_pick(hash, NB_COUNT(user))];
    case NB_FUNCTION_KERNEL:
        return kernel[nb_hash_pick(hash, NB_COUNT(kernel))];
    case NB_FUNCTION_MARK:
        return 0xe5a9b4;
    default:
        return 0xd9d4c7;
    }
}

static void put_frame(const struct graph *graph, struct nb_tally_name name, size_t depth,
                      uint64_t before, uint64_t total)
{
    struct nb_writer *writer = graph->writer;
    double scale = (WIDTH - 2 * MARGIN) / (double)graph->samples;
    double x = MARGIN + (double)before * scale;
    double width = (double)total * scale;
    size_t y = TOP + depth * ROW;

    nb_writer_format(writer, "<g data-at=\"%zu %" PRIu64 " %" PRIu64 "\"><title>", depth, before,
                     total);
    put_escaped(writer, name.text, strlen(name.text));
    char amount[NB_AMOUNT_SIZE];
    nb_writer_format(writer, "%s (%s, %.2f%%)</title>", nb_render_suffix(name),
                     nb_render_amount(graph->type, total, amount),
                     100.0 * (double)total / (double)graph->samples);
    nb_writer_format(writer,
                     "<rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" fill=\"#%06x\"/>"
                     "<text x=\"%.1f\" y=\"%zu\">",
                     x, y, width, ROW - 1, colour_of(name), x + 3, y + 12);
    put_label(writer, name.text, width);
    nb_writer_text(writer, "</text></g>\n");
}

static void visit_frame(void *graph, const struct nb_tally_visit *node)
{
    put_frame(graph, node->path[node->depth - 1], node->depth, node->before, node->total);
}

static void measure_depth(void *context, const struct nb_tally_visit *node)
{
    struct graph *graph = context;
    graph->depth = NB_MAX(graph->depth, node->depth);
}

static void put_head(const struct nb_view *view, const struct graph *graph)
{
    struct nb_writer *writer = graph->writer;
    size_t height = TOP + (graph->depth + 1) * ROW + MARGIN;
    nb_writer_format(
        writer,
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %zu\" "
        "preserveAspectRatio=\"xMinYMin meet\" width=\"%d\" height=\"%zu\">\n<style>\n",
        WIDTH, height, WIDTH, height);
    nb_writer_text(writer, nb_flame_css);
    nb_writer_format(writer,
                     "</style>\n<rect id=\"page\" width=\"100%%\" height=\"100%%\"/>\n"
                     "<text id=\"heading\" x=\"%d\" y=\"24\">",
                     MARGIN);
    put_label(writer, view->title, WIDTH / 2.2);
    char amount[NB_AMOUNT_SIZE];
    nb_writer_format(writer, "</text>\n<text id=\"details\" x=\"%d\" y=\"47\">%s", MARGIN,
                     nb_render_amount(graph->type, graph->samples, amount));
    if (graph->type == NB_TYPE_CPU)
        nb_writer_format(writer, " at %u Hz</text>\n", view->frequency_hz);
    else
        nb_writer_format(writer, " (%s)</text>\n", nb_type_name(graph->type));
}

void nb_render_svg(const struct nb_view *view, struct nb_writer *writer)
{
    struct graph graph = {writer, view->tally->type, view->tally->samples, 0};
    nb_tally_walk(view->tally, measure_depth, &graph);
    put_head(view, &graph);

    nb_writer_text(writer, "<g id=\"frames\">\n");
    if (graph.samples > 0)
        put_frame(&graph, (struct nb_tally_name){"all", NB_FUNCTION_GROUP}, 0, 0, graph.samples);
    nb_tally_walk(view->tally, visit_frame, &graph);
    nb_writer_text(writer, "</g>\n<script><![CDATA[\n");
    nb_writer_text(writer, nb_flame_js);
    nb_writer_text(writer, "]]></script>\n</svg>\n");
}
