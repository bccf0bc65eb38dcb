#include "agent/outputs.h"

#include "base/text.h"

#include <stdio.h>

void nb_outputs_entitle(struct nb_outputs *outputs, const char *title)
{
    nb_text_clean(title, strlen(title), outputs->title, sizeof(outputs->title));
}

static void choose_title(struct nb_outputs *outputs, const char *host)
{
    const struct nb_config *config = outputs->config;
    char raw[NB_LABEL_SIZE] = "";
    if (config->service)
        snprintf(raw, sizeof(raw), "%s", config->service);
    else if (config->command) /* its arguments may hold secrets, and the file gets passed around */
        snprintf(raw, sizeof(raw), "%s", nb_text_basename(config->command[0]));
    else if (config->pid)
        snprintf(raw, sizeof(raw), "process %u", config->pid);
    else
        snprintf(raw, sizeof(raw), "%s", config->cgroup ? config->cgroup : host);
    nb_outputs_entitle(outputs, raw);
}

static bool has(const struct nb_outputs *outputs, enum nb_type type)
{
    return nb_config_tallies(outputs->config) && nb_config_has_type(outputs->config, type);
}

void nb_outputs_init(struct nb_outputs *outputs, struct nb_arena *arena,
                     const struct nb_config *config, const char *host)
{
    outputs->config = config;
    outputs->frequency_hz = config->frequency_hz;
    choose_title(outputs, host);
    size_t size = arena->left / nb_config_type_count(config) / NB_ARENA_ALIGN * NB_ARENA_ALIGN;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (!has(outputs, type))
            continue;
        struct nb_arena part = nb_arena_split(arena, size);
        nb_tally_init(&outputs->tallies[type], &part);
        outputs->tallies[type].type = type;
    }
}

/* With several types, flame.svg becomes flame.cpu.svg and so on. */
static const char *path_for(struct nb_outputs *outputs, const char *path, enum nb_type type)
{
    if (nb_config_type_count(outputs->config) == 1)
        return path;
    const char *ending = strrchr(path, '.');
    snprintf(outputs->path, sizeof(outputs->path), "%.*s.%s%s", (int)(ending - path), path,
             nb_type_name(type), ending);
    return outputs->path;
}

bool nb_outputs_check(struct nb_outputs *outputs, struct nb_writer *writer, struct nb_error *error)
{
    const struct nb_config *config = outputs->config;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        for (size_t i = 0; has(outputs, type) && i < config->output_count; i++) {
            if (!nb_writer_check(writer, path_for(outputs, config->outputs[i].path, type), error))
                return false;
        }
    }
    return true;
}

void nb_outputs_begin_window(struct nb_outputs *outputs)
{
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (has(outputs, type) && nb_type_is_snapshot(type))
            nb_tally_clear(&outputs->tallies[type]);
    }
}

void nb_outputs_add(struct nb_outputs *outputs, const struct nb_profile *profile)
{
    nb_tally_add_profile(&outputs->tallies[profile->type], profile);
    outputs->samples += nb_profile_total(profile, nb_profile_all(profile));
}

static struct nb_view view_of(struct nb_outputs *outputs, enum nb_type type)
{
    return (struct nb_view){&outputs->tallies[type], outputs->title, outputs->frequency_hz};
}

static void write_tops(struct nb_outputs *outputs, struct nb_writer *writer)
{
    const char *gap = "";
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        struct nb_view view = view_of(outputs, type);
        if (view.tally->samples == 0)
            continue;
        nb_writer_text(writer, gap);
        nb_render_top(&view, writer);
        gap = "\n";
    }
}

void nb_outputs_write(struct nb_outputs *outputs, struct nb_writer *writer, bool is_last)
{
    const struct nb_config *config = outputs->config;
    bool written = true;
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        struct nb_view view = view_of(outputs, type);
        for (size_t i = 0; has(outputs, type) && i < config->output_count; i++) {
            nb_writer_open(writer, path_for(outputs, config->outputs[i].path, type));
            config->outputs[i].render(&view, writer);
            written &= nb_writer_commit_or_log(writer, !outputs->failed);
        }
    }
    if (config->top && is_last) {
        nb_writer_open_stdout(writer);
        write_tops(outputs, writer);
        written &= nb_writer_commit_or_log(writer, true);
    }
    outputs->failed = !written;
}

void nb_outputs_take_stock(const struct nb_outputs *outputs, struct nb_stats *stats)
{
    stats->local_samples = outputs->samples;
    stats->local_folded = nb_tally_dropped(&outputs->tallies[NB_TYPE_CPU]);
    for (const struct nb_tally *it = outputs->tallies; it < outputs->tallies + NB_TYPE_COUNT;
         it++) {
        if (it->nodes.gauge.capacity == 0)
            continue;
        stats->gauges[NB_GAUGE_TALLY_NODES] =
            nb_gauge_merge(stats->gauges[NB_GAUGE_TALLY_NODES], it->nodes.gauge);
        stats->gauges[NB_GAUGE_TALLY_NAMES] =
            nb_gauge_merge(stats->gauges[NB_GAUGE_TALLY_NAMES], it->names.gauge);
    }
}
