#include "report/output_trees.h"

#include "base/text.h"

#include <stdio.h>
#include <sys/stat.h>

/* Returns a format with `needs_gzip` and `needs_files` set if any output's format has them. */
static struct nb_format needs_of(const struct nb_report_config *config)
{
    struct nb_format needs = {0};
    for (size_t i = 0; i < config->output_count; i++) {
        needs.needs_gzip |= config->outputs[i].format->needs_gzip;
        needs.needs_files |= config->outputs[i].format->needs_files;
    }
    return needs;
}

static bool wants_lines(const struct nb_report_config *config)
{
    return !config->lacks_lines && needs_of(config).needs_files;
}

static bool needs_two_sets(const struct nb_report_config *config)
{
    bool has_other = config->top;
    for (size_t i = 0; i < config->output_count; i++)
        has_other |= !config->outputs[i].format->needs_files;
    return has_other && wants_lines(config);
}

size_t nb_outputs_overhead(const struct nb_report_config *config)
{
    struct nb_format needs = needs_of(config);
    const size_t sets = 1 + needs_two_sets(config);
    return (sets * nb_types_count(config->types) - 1) * NB_LEAST_CALL_TREE_SIZE +
           needs.needs_gzip * NB_GZIP_MEMORY +
           sets * needs.needs_files * NB_LEAST_CALL_TREE_FILES_SIZE;
}

void nb_outputs_clear(struct nb_outputs *outputs, uint32_t types)
{
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        if (nb_types_have(outputs->trees.types & types, type))
            nb_call_tree_clear(&outputs->trees.of[type]);
        if (nb_types_have(outputs->by_line.types & types, type))
            nb_call_tree_clear(&outputs->by_line.of[type]);
    }
}

void nb_outputs_add(struct nb_outputs *outputs, const struct nb_profile *profile, uint64_t start_ns)
{
    nb_call_tree_add_profile(&outputs->trees.of[profile->type], profile, nb_profile_all(profile),
                             NULL, 1);
    if (outputs->by_line.types)
        nb_call_tree_add_profile(&outputs->by_line.of[profile->type], profile,
                                 nb_profile_all(profile), NULL, 1);
    outputs->start_ns = outputs->samples ? NB_MIN(outputs->start_ns, start_ns) : start_ns;
    outputs->end_ns = NB_MAX(outputs->end_ns, start_ns + profile->duration_ms * NB_NS_PER_MS);
    outputs->samples += nb_profile_sample_count(profile, nb_profile_all(profile));
}

/* ---- The files ---- */

struct file {
    const struct nb_output *output;
    uint32_t types;
    const char *path;
};

static bool is_stdout(const struct file *file)
{
    return strcmp(file->path, NB_STANDARD_OUTPUT) == 0;
}

/* Advances `file`, which starts zeroed. With several types, flame.svg becomes flame.cpu.svg etc.;
 * but stdout and a device such as /dev/null get one type after another. */
static bool next_file(struct nb_outputs *outputs, struct file *file)
{
    const struct nb_report_config *config = outputs->config;
    const uint32_t all = outputs->trees.types;
    uint32_t later = file->output ? all & ~(file->types | (file->types - 1)) : 0;
    if (later == 0) {
        file->output = file->output ? file->output + 1 : config->outputs;
        later = all;
    }
    if (file->output == config->outputs + config->output_count)
        return false;
    const char *path = file->path = file->output->path;
    file->types = file->output->format->holds_all_types ? all : later & -later;
    struct stat status;
    if (file->types != all && !is_stdout(file) &&
        !(stat(path, &status) == 0 && S_ISCHR(status.st_mode))) {
        const char *dot = strrchr(nb_text_basename(path), '.');
        const char *ending = dot ? dot : path + strlen(path);
        snprintf(outputs->path, sizeof(outputs->path), "%.*s.%s%s", (int)(ending - path), path,
                 nb_type_name((enum nb_type)__builtin_ctz(file->types)), ending);
        file->path = outputs->path;
    }
    return true;
}

bool nb_outputs_init(struct nb_outputs *outputs, struct nb_arena *arena,
                     const struct nb_report_config *config, struct nb_output_file *scratch,
                     struct nb_error *error)
{
    const struct nb_format needs = needs_of(config);
    outputs->config = config;
    outputs->file = scratch;
    outputs->frequency_hz = config->frequency_hz;
    if (needs.needs_gzip)
        nb_gzip_init(&outputs->gzip, arena);
    struct nb_trees_by_type *for_pprof =
        needs_two_sets(config) ? &outputs->by_line : &outputs->trees;
    if (for_pprof != &outputs->trees) {
        struct nb_arena half = nb_arena_split(arena, arena->left / 2);
        nb_trees_by_type_init(&outputs->trees, &half, config->types, false);
    }
    nb_trees_by_type_init(for_pprof, arena, config->types, needs.needs_files);
    for (enum nb_type type = 0; wants_lines(config) && type < NB_TYPE_COUNT; type++)
        for_pprof->of[type].sources = NB_SOURCES_BY_LINE;
    for (struct file file = {0}; next_file(outputs, &file);) {
        if (!is_stdout(&file) && !nb_output_file_check(scratch, file.path, error))
            return false;
    }
    return true;
}

static struct nb_call_tree *tree_of(void *trees, enum nb_type type)
{
    return &((struct nb_trees_by_type *)trees)->of[type];
}

static struct nb_view view_of(struct nb_outputs *outputs, uint32_t types)
{
    return (struct nb_view){outputs->title,
                            outputs->frequency_hz,
                            outputs->start_ns,
                            outputs->end_ns - outputs->start_ns,
                            types,
                            tree_of,
                            &outputs->trees,
                            &outputs->gzip,
                            NB_TYPE_CPU};
}

static bool write_tops(struct nb_outputs *outputs)
{
    const char *gap = "";
    struct nb_writer *writer = nb_report_writes_stdout(outputs->config)
                                   ? nb_output_file_open_stderr(outputs->file)
                                   : nb_output_file_open_stdout(outputs->file);
    for (enum nb_type type = 0; type < NB_TYPE_COUNT; type++) {
        struct nb_view view = view_of(outputs, 1U << type);
        if (outputs->trees.of[type].samples == 0)
            continue;
        nb_writer_text(writer, gap);
        nb_render_top(&view, writer);
        gap = "\n";
    }
    return nb_output_file_commit_or_log(outputs->file, true);
}

void nb_outputs_write(struct nb_outputs *outputs, bool is_last)
{
    bool written = true;
    for (struct file file = {0}; next_file(outputs, &file);) {
        struct nb_view view = view_of(outputs, file.types);
        if (file.output->format->needs_files && outputs->by_line.types)
            view.context = &outputs->by_line;
        if (is_stdout(&file) && !is_last)
            continue;
        file.output->format->render(&view, is_stdout(&file)
                                               ? nb_output_file_open_stdout(outputs->file)
                                               : nb_output_file_open(outputs->file, file.path));
        written &= nb_output_file_commit_or_log(outputs->file, !outputs->failed);
    }
    if (outputs->config->top && is_last)
        written &= write_tops(outputs);
    outputs->failed = !written;
}
