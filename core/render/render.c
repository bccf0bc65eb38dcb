#include "render/render.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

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

const char *nb_render_amount(enum nb_type type, uint64_t value, char text[NB_AMOUNT_SIZE])
{
    static const char *const times[] = {"\u00b5s", "ms", "s", NULL};
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB", NULL};
    if (type != NB_TYPE_OFF_CPU && !nb_type_is_bytes(type)) {
        const char *noun = type == NB_TYPE_CPU      ? "sample"
                           : type == NB_TYPE_EVENTS ? "event"
                                                    : "object";
        snprintf(text, NB_AMOUNT_SIZE, "%" PRIu64 " %s%s", value, noun, value == 1 ? "" : "s");
        return text;
    }
    const char *const *unit = type == NB_TYPE_OFF_CPU ? times : sizes;
    const double step = type == NB_TYPE_OFF_CPU ? 1000 : 1024;
    double amount = (double)value;
    for (; amount >= step && unit[1]; unit++)
        amount /= step;
    snprintf(text, NB_AMOUNT_SIZE, "%.*f %s",
             amount >= 100 || (double)value < step ? 0
             : amount >= 10                        ? 1
                                                   : 2,
             amount, *unit);
    return text;
}
