/* The JSON of d3-flame-graph: each frame has a name, an inclusive value and children. */
#include "render/formats.h"

#include <inttypes.h>

/* Text holds no control characters, so only ", \ and < could end a string or a script. */
void nb_render_json_text(struct nb_writer *writer, const char *text, const char *suffix)
{
    nb_writer_text(writer, "\"");
    while (*text) {
        size_t plain = strcspn(text, "\"\\<");
        nb_writer_put(writer, text, plain);
        text += plain;
        if (*text)
            nb_writer_format(writer, "\\u%04x", *text++);
    }
    nb_writer_format(writer, "%s\"", suffix);
}

void nb_render_json_types(struct nb_writer *writer, uint32_t types)
{
    nb_writer_text(writer, "[");
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_types_have(types, type))
            nb_writer_format(writer, "\"%s\"%s", nb_type_name(type), types >> type > 1 ? "," : "");
    }
    nb_writer_text(writer, "]");
}

struct nesting {
    struct nb_writer *writer;
    size_t open; /* how many frames' lists of children are still open */
};

static void close_down_to(struct nesting *nesting, size_t depth)
{
    for (; nesting->open > depth; nesting->open--)
        nb_writer_text(nesting->writer, "]}");
}

static void open_frame(struct nesting *nesting, struct nb_call_tree_name name, uint64_t total)
{
    nb_writer_text(nesting->writer, "{\"name\":");
    nb_render_json_text(nesting->writer, name.text, nb_render_suffix(name));
    nb_writer_format(nesting->writer, ",\"value\":%" PRIu64 ",\"children\":[", total);
    nesting->open++;
}

static void visit_frame(void *context, const struct nb_call_tree_visit *node)
{
    struct nesting *nesting = context;
    bool has_sibling = nesting->open > node->depth;
    close_down_to(nesting, node->depth);
    nb_writer_text(nesting->writer, has_sibling ? ",\n" : "\n");
    open_frame(nesting, node->path[node->depth - 1], node->total);
}

void nb_render_json(const struct nb_view *view, struct nb_writer *writer)
{
    struct nb_call_tree *tree = nb_view_tree(view);
    struct nesting nesting = {writer, 0};
    open_frame(&nesting, nb_call_tree_group("all"), tree->samples);
    nb_call_tree_walk(tree, visit_frame, &nesting);
    close_down_to(&nesting, 0);
    nb_writer_text(writer, "\n");
}
