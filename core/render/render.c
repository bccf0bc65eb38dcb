#include "render/render.h"

#include "base/text.h"

bool nb_render_choose(const char *path, nb_renderer **renderer, struct nb_error *error)
{
    bool is_svg = nb_text_ends_with(path, ".svg");
    if (is_svg && NB_WITH_VIEWERS)
        *renderer = nb_render_svg;
    else if (is_svg)
        return NB_FAIL(error, "this build has no viewers; write a .folded file, or build with "
                              "-DNANOBEE_VIEWERS=ON");
    else if (nb_text_ends_with(path, ".folded"))
        *renderer = nb_render_folded;
    else
        return NB_FAIL(error, "cannot tell the format of '%s'; end its name in .svg or .folded",
                       path);
    return true;
}
