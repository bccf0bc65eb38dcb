#include "render/formats.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

#define TEXT "text/plain; charset=utf-8"
#define VIEWER(renderer) (NB_WITH_VIEWERS ? (renderer) : NULL)

static const struct nb_format formats[] = {
    {NB_STANDARD_OUTPUT, TEXT, nb_render_folded, .holds_all_types = true},
    {".folded", TEXT, .render = nb_render_folded},
    {".collapse", TEXT, .render = nb_render_folded},
    {".svg", "image/svg+xml", .render = VIEWER(nb_render_svg)},
    {".json", "application/json", .render = VIEWER(nb_render_json)},
    {".html", "text/html; charset=utf-8", VIEWER(nb_render_html), true, true, false},
    {".pb.gz", "application/octet-stream", VIEWER(nb_render_pprof), true, true, true},
    {".pprof", "application/octet-stream", VIEWER(nb_render_pprof), true, true, true},
    {".collapsed", TEXT, .render = nb_render_folded},
    {".htm", "text/html; charset=utf-8", VIEWER(nb_render_html), true, true, false},
};

const struct nb_format *nb_format_of(const char *path, struct nb_error *error)
{
    char known[112] = "";
    if (strcmp(path, NB_STANDARD_OUTPUT) == 0)
        return formats;
    if (nb_text_ends_with(path, ".codeguru.json")) {
        nb_error_set(error, NB_NO_CODEGURU);
        return NULL;
    }
    for (const struct nb_format *it = formats + 1; it < formats + NB_COUNT(formats); it++) {
        if (nb_text_ends_with(path, it->ending)) {
            nb_error_set(error, "this build has no viewers; write a .folded file, or build with "
                                "-DNANOBEE_VIEWERS=ON");
            return it->render ? it : NULL;
        }
        if (it->render)
            snprintf(known + strlen(known), sizeof(known) - strlen(known), "%s, ", it->ending);
    }
    nb_error_set(error,
                 "cannot tell the format of '%.200s'; end its name in %s%sor give - for stdout",
                 path, known, NB_WITH_STORE ? ".json.gz, .pftrace, .raw, " : "");
    return NULL;
}

const char *nb_render_short_amount(enum nb_type type, uint64_t value, char text[NB_AMOUNT_SIZE])
{
    static const char *const times[] = {"\u00b5s", "ms", "s", NULL};
    static const char *const sizes[] = {"B", "KiB", "MiB", "GiB", "TiB", NULL};
    const bool is_time = nb_sample_types[type].unit == NB_UNIT_MICROSECONDS;
    if (nb_sample_types[type].unit == NB_UNIT_COUNT) {
        snprintf(text, NB_AMOUNT_SIZE, "%" PRIu64, value);
        return text;
    }
    const char *const *unit = is_time ? times : sizes;
    const double step = is_time ? 1000 : 1024;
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

const char *nb_render_amount(enum nb_type type, uint64_t value, char text[NB_AMOUNT_SIZE])
{
    if (nb_sample_types[type].unit != NB_UNIT_COUNT)
        return nb_render_short_amount(type, value, text);
    const char *noun = nb_sample_types[type].noun;
    snprintf(text, NB_AMOUNT_SIZE, "%" PRIu64 " %s%s", value, noun, value == 1 ? "" : "s");
    return text;
}

void nb_render_amount_column(struct nb_writer *writer, enum nb_type type, uint64_t value, int width)
{
    char amount[NB_AMOUNT_SIZE];
    nb_render_short_amount(type, value, amount);
    nb_writer_format(writer, "%*s  ", width + (strstr(amount, "\u00b5") != NULL), amount);
}
