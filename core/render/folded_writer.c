#include "render/formats.h"

#include <inttypes.h>

/* Writes a name with its semicolons turned into colons. Names hold no line breaks to escape. */
static void put_name(struct nb_writer *writer, struct nb_call_tree_name name)
{
    for (const char *text = name.text; *text;) {
        size_t plain = strcspn(text, ";");
        nb_writer_put(writer, text, plain);
        text += plain;
        if (*text == ';') {
            nb_writer_text(writer, ":");
            text++;
        }
    }
    nb_writer_text(writer, nb_render_suffix(name));
}

struct lines {
    struct nb_writer *writer;
    const char *root; /* or NULL */
};

static void put_line(void *context, const struct nb_call_tree_visit *node)
{
    const struct lines *lines = context;
    if (node->self == 0)
        return;
    if (lines->root)
        nb_writer_format(lines->writer, "%s;", lines->root);
    for (size_t i = 0; i < node->depth; i++) {
        put_name(lines->writer, node->path[i]);
        nb_writer_text(lines->writer, i + 1 < node->depth ? ";" : " ");
    }
    nb_writer_format(lines->writer, "%" PRIu64 "\n", node->self);
}

/* With several sample types, each type's stacks go under a root frame that is named after it. */
void nb_render_folded(const struct nb_view *view, struct nb_writer *writer)
{
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        struct lines lines = {writer, nb_types_count(view->types) > 1 ? nb_type_name(type) : NULL};
        if (nb_types_have(view->types, type))
            nb_call_tree_walk(view->tree_of(view->context, type), put_line, &lines);
    }
}
