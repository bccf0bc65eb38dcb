#include "render/render.h"

#include <inttypes.h>

/* Names hold no line breaks, so the semicolon is all that could break a line. */
static void put_name(struct nb_writer *writer, struct nb_tally_name name)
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

static void put_line(void *writer, const struct nb_tally_visit *node)
{
    if (node->self == 0)
        return;
    for (size_t i = 0; i < node->depth; i++) {
        put_name(writer, node->path[i]);
        nb_writer_text(writer, i + 1 < node->depth ? ";" : " ");
    }
    nb_writer_format(writer, "%" PRIu64 "\n", node->self);
}

void nb_render_folded(const struct nb_view *view, struct nb_writer *writer)
{
    nb_tally_walk(view->tally, put_line, writer);
}
