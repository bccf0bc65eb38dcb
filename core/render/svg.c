/* An SVG flame graph. The root is at the top, so the controls and the widest frames are on the
 * first screen however deep the stacks go. The picture is complete without its script, which adds
 * zoom and search. */
#include "render/svg.h"

#include <inttypes.h>
#include <stdio.h>

extern const char nb_flame_css[], nb_flame_js[];

/* In pixels. flame.js repeats MARGIN and CHARACTER, which is the width of one character. */
#define WIDTH 1200
#define MARGIN 10
#define TOP 58
#define ROW 17
#define CHARACTER 6.7

struct drawing {
    const struct nb_svg_graph *graph;
    struct nb_writer *writer;
    size_t depth;
};

static void put_escaped(struct nb_writer *writer, const char *text, size_t size)
{
    for (const char *const end = text + size; text < end; text++) {
        const size_t plain = NB_MIN(strcspn(text, "<>&\"'"), (size_t)(end - text));
        nb_writer_put(writer, text, plain);
        text += plain;
        if (text == end)
            break;
        const char code[] = {'&', '#', (char)('0' + *text / 10), (char)('0' + *text % 10), ';'};
        nb_writer_put(writer, code, sizeof(code));
    }
}

/* Returns the size in bytes of the first `count` characters of UTF-8 text. */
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

static void put_frame(void *context, const struct nb_call_tree_visit *node)
{
    const struct drawing *drawing = context;
    const struct nb_svg_graph *graph = drawing->graph;
    struct nb_writer *writer = drawing->writer;
    struct nb_call_tree_name name = node->path[NB_MAX(node->depth, 1) - 1];
    double scale = (WIDTH - 2 * MARGIN) / (double)graph->tree->samples;
    double x = MARGIN + (double)node->before * scale;
    double width = (double)node->total * scale;
    size_t y = TOP + node->depth * ROW;
    struct nb_svg_style style;
    graph->style_of(graph->context, node, &style);

    nb_writer_format(writer, "<g data-at=\"%zu %" PRIu64 " %" PRIu64 "\"><title>", node->depth,
                     node->before, node->total);
    put_escaped(writer, name.text, strlen(name.text));
    nb_writer_format(writer, "%s (%s)</title>", nb_render_suffix(name), style.tooltip);
    nb_writer_format(writer,
                     "<rect x=\"%.2f\" y=\"%zu\" width=\"%.2f\" height=\"%d\" fill=\"#%06x\"/>"
                     "<text x=\"%.1f\" y=\"%zu\">",
                     x, y, width, ROW - 1, style.colour, x + 3, y + 12);
    put_label(writer, name.text, width);
    nb_writer_text(writer, "</text></g>\n");
}

static void measure_depth(void *context, const struct nb_call_tree_visit *node)
{
    struct drawing *drawing = context;
    drawing->depth = NB_MAX(drawing->depth, node->depth);
}

static void put_head(const struct drawing *drawing)
{
    struct nb_writer *writer = drawing->writer;
    size_t height = TOP + (drawing->depth + 1) * ROW + MARGIN;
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
    put_label(writer, drawing->graph->title, WIDTH / 2.2);
    nb_writer_format(writer, "</text>\n<text id=\"details\" x=\"%d\" y=\"47\">%s</text>\n", MARGIN,
                     drawing->graph->summary);
}

void nb_svg_write(const struct nb_svg_graph *graph, struct nb_writer *writer)
{
    const struct nb_call_tree_name all = nb_call_tree_group("all");
    struct drawing drawing = {graph, writer, 0};
    nb_call_tree_walk(graph->tree, measure_depth, &drawing);
    put_head(&drawing);

    nb_writer_text(writer, "<g id=\"frames\">\n");
    if (graph->tree->samples > 0)
        put_frame(&drawing, &(struct nb_call_tree_visit){&all, .total = graph->tree->samples});
    nb_call_tree_walk(graph->tree, put_frame, &drawing);
    nb_writer_text(writer, "</g>\n<script><![CDATA[\n");
    nb_writer_text(writer, nb_flame_js);
    nb_writer_text(writer, "]]></script>\n</svg>\n");
}

/* ---- The plain flame graph ---- */

/* Warm for native code, green for Python and blue for the kernel, varied by name so that neighbours
 * differ. */
static uint32_t colour_of(struct nb_call_tree_name name)
{
    static const uint32_t user[] = {0xf9c74f, 0xf8b24a, 0xf6a04d, 0xf4905a, 0xfad370, 0xf5ab6e};
    static const uint32_t kernel[] = {0x8ecae6, 0x9fd4e3, 0x84bbe8};
    static const uint32_t python[] = {0x9bd48f, 0x86cf9c, 0xb1d982};
    uint32_t hash = nb_hash(name.text, strlen(name.text));
    switch (name.kind) {
    case NB_FUNCTION_NATIVE:
        return user[nb_hash_pick(hash, NB_COUNT(user))];
    case NB_FUNCTION_KERNEL:
        return kernel[nb_hash_pick(hash, NB_COUNT(kernel))];
    case NB_FUNCTION_PYTHON:
        return python[nb_hash_pick(hash, NB_COUNT(python))];
    case NB_FUNCTION_MARK:
        return 0xe5a9b4;
    default:
        return 0xd9d4c7;
    }
}

static void style_kind(void *context, const struct nb_call_tree_visit *node,
                       struct nb_svg_style *style)
{
    const struct nb_call_tree *tree = context;
    char amount[NB_AMOUNT_SIZE];
    style->colour = colour_of(node->path[NB_MAX(node->depth, 1) - 1]);
    snprintf(style->tooltip, sizeof(style->tooltip), "%s, %.2f%%",
             nb_render_amount(tree->type, node->total, amount),
             100.0 * (double)node->total / (double)tree->samples);
}

void nb_render_svg(const struct nb_view *view, struct nb_writer *writer)
{
    struct nb_call_tree *tree = nb_view_tree(view);
    char amount[NB_AMOUNT_SIZE];
    char summary[2 * NB_AMOUNT_SIZE];
    nb_render_amount(tree->type, tree->samples, amount);
    if (nb_type_has_times(tree->type))
        snprintf(summary, sizeof(summary), "%s at %u Hz", amount, view->frequency_hz);
    else
        snprintf(summary, sizeof(summary), "%s (%s)", amount, nb_type_name(tree->type));
    nb_svg_write(&(struct nb_svg_graph){tree, view->title, summary, style_kind, tree}, writer);
}
