#include "render/render.h"

#include "base/text.h"

bool nb_render_choose(const char *path, nb_renderer **renderer, struct nb_error *error)
{
    if (nb_text_ends_with(path, ".svg"))
        *renderer = nb_render_svg;
    else if (nb_text_ends_with(path, ".folded"))
        *renderer = nb_render_folded;
    else
        return NB_FAIL(error, "cannot tell the format of '%s'; end its name in .svg or .folded",
                       path);
    return true;
}
