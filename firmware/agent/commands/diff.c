#include "commands/diff.h"

#include "base/log.h"
#include "base/text.h"
#include "commands/store_command.h"
#include "os/file.h"
#include "os/memory.h"
#include "render/difference.h"
#include "render/folded_reader.h"
#include "symbolize/folded_symbolizer.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* Bytes for each call tree. Only the part that is used becomes resident. */
#define DEFAULT_MEMORY (32 * NB_MIB)
#define LEAST_MEMORY (512 * NB_KIB)

struct diff {
    const struct nb_config *config;
    struct nb_call_tree trees[3]; /* before, after, and scratch */
    struct nb_gzip gzip;
    struct nb_output_file file;
    struct nb_folded_reader reader;
    char title[2 * NB_LABEL_SIZE];
};

static bool read_folded(struct diff *diff, int fd, struct nb_error *error)
{
    char bytes[16 * NB_KIB];
    ssize_t size;
    while ((size = read(fd, bytes, sizeof(bytes))) > 0) {
        if (!nb_folded_reader_feed(&diff->reader, bytes, (size_t)size, error))
            return false;
    }
    return size == 0 ? nb_folded_reader_finish(&diff->reader, error)
                     : NB_FAIL(error, "%s; check the path", strerror(errno));
}

/* `second` is for a file with two counts on each line, and otherwise NULL. */
static bool read_file(struct diff *diff, const char *path, struct nb_call_tree *tree,
                      struct nb_call_tree *second, struct nb_error *error)
{
    struct nb_error cause;
    int fd =
        strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    if (fd < 0)
        return NB_FAIL(error, "cannot read %s: %s; %s", path, strerror(errno),
                       strstr(path, "..") && !strchr(path, '/') ? "a range needs --store DIR"
                                                                : "check the path");
    nb_folded_reader_start(&diff->reader, tree, second);
    bool is_read = read_folded(diff, fd, &cause);
    nb_close(&fd);
    return is_read || NB_FAIL(error, "%s: %s", path, cause.message);
}

static bool names_folded_frames(const struct nb_config *config)
{
    return !nb_report_has_store(&config->report) && config->report.debug_folders[0];
}

/* Returns the bytes needed to read or symbolize one side, apart from its call tree. */
static size_t side_memory(const struct nb_config *config)
{
    return nb_report_has_store(&config->report) ? nb_query_side_memory()
           : names_folded_frames(config)        ? NB_FOLDED_SYMBOLIZER_MEMORY
                                                : 0;
}

static bool read_side(struct diff *diff, struct nb_arena *arena, size_t index,
                      struct nb_error *error)
{
    const struct nb_config *config = diff->config;
    const struct nb_diff_side *side = &config->sides[index];
    struct nb_call_tree *tree = &diff->trees[index];
    if (nb_report_has_store(&config->report))
        return nb_query_load_side(side, config->report.debug_folders,
                                  nb_arena_split(arena, side_memory(config)), tree, error);
    struct nb_call_tree *second = config->sides[1].operand ? NULL : &diff->trees[1];
    return !side->operand || read_file(diff, side->operand, tree, second, error);
}

static bool name_frames(struct diff *diff, struct nb_arena *arena, struct nb_error *error)
{
    const struct nb_config *config = diff->config;
    struct nb_folded_symbolizer_counts counts = {0};
    for (size_t side = 0; side < NB_COUNT(config->sides); side++) {
        struct nb_error cause;
        if (!nb_folded_symbolizer_run(nb_arena_split(arena, side_memory(config)),
                                      config->report.debug_folders, &diff->trees[side],
                                      &diff->trees[2], &counts, &cause))
            return NB_FAIL(error, "--debug-dir cannot name the frames of %s: %s",
                           config->sides[side].title, cause.message);
    }
    return counts.named > 0 || counts.addresses == 0 ||
           NB_FAIL(error, "--debug-dir names no frame: folded stacks hold no build ids, so the "
                          "symbols for FILE+0x... must be in a file called FILE or FILE.debug; "
                          "compare stores, which hold build ids, or leave it out");
}

static bool read_sides(struct diff *diff, struct nb_arena *arena, struct nb_error *error)
{
    const struct nb_config *config = diff->config;
    if (!read_side(diff, arena, 0, error) || !read_side(diff, arena, 1, error))
        return false;
    for (size_t side = 0; side < NB_COUNT(config->sides); side++) {
        if (diff->trees[side].samples == 0)
            return NB_FAIL(error, "%s has no samples; %s", config->sides[side].title,
                           config->report.store.path ? "nanobee store list shows what there is"
                                                     : "check how it was made");
        if (nb_call_tree_has_folded(&diff->trees[side]))
            nb_log(
                "the rarest stacks of %s were folded into [dropped]; a larger --memory keeps more",
                config->sides[side].title);
    }
    return !names_folded_frames(config) || name_frames(diff, arena, error);
}

static bool write_out(struct diff *diff, const struct nb_difference *difference)
{
    const struct nb_config *config = diff->config;
    bool is_written = true;
    for (const struct nb_output *it = config->report.outputs;
         NB_WITH_VIEWERS && it < config->report.outputs + config->report.output_count; it++) {
        nb_output_file_open(&diff->file, it->path);
        (it->format->render == nb_render_svg ? nb_difference_svg
                                             : nb_difference_html)(difference, &diff->file.writer);
        is_written &= nb_output_file_commit_or_log(&diff->file, true);
    }
    if (config->report.top) {
        nb_output_file_open_stdout(&diff->file);
        nb_difference_table(difference, &diff->file.writer);
        is_written &= nb_output_file_commit_or_log(&diff->file, true);
    }
    return is_written;
}

static bool passes(const struct nb_config *config, const struct nb_difference *difference)
{
    struct nb_function_change worst;
    if (!config->has_fail_above ||
        nb_difference_largest_gain(difference, &worst) <= config->fail_above_points)
        return true;
    bool is_self = worst.is_new_root || worst.self[1] - worst.self[0] > config->fail_above_points;
    const double *percents = is_self ? worst.self : worst.total;
    nb_log("%s%s grew from %.2f%% to %.2f%% (%s), which is more than %g points", worst.name.text,
           nb_render_suffix(worst.name), percents[0], percents[1], is_self ? "self" : "total",
           config->fail_above_points);
    return false;
}

static void set_title(struct diff *diff)
{
    const struct nb_config *config = diff->config;
    char raw[sizeof(diff->title)];
    snprintf(raw, sizeof(raw), "%.200s -> %.200s", config->sides[0].title, config->sides[1].title);
    nb_text_clean(raw, strlen(raw), diff->title, sizeof(diff->title));
}

static enum nb_diff_status compare(const struct nb_config *config, struct nb_arena arena,
                                   size_t tree_size)
{
    struct nb_error error;
    struct diff *diff = nb_arena_take(&arena, sizeof(*diff));
    diff->config = config;
    set_title(diff);
    nb_gzip_init(&diff->gzip, &arena);
    for (size_t i = 0; i < NB_COUNT(diff->trees); i++) {
        struct nb_arena part = nb_arena_split(&arena, tree_size);
        nb_call_tree_init(&diff->trees[i], &part);
        diff->trees[i].type = (enum nb_type)__builtin_ctz(config->query.types);
    }
    if (!read_sides(diff, &arena, &error)) {
        nb_log("%s", error.message);
        return NB_DIFF_ERROR;
    }
    struct nb_difference difference = {&diff->trees[0], &diff->trees[1], diff->title,
                                       &diff->trees[2], &diff->gzip};
    return !write_out(diff, &difference) ? NB_DIFF_ERROR
           : passes(config, &difference) ? NB_DIFF_PASSED
                                         : NB_DIFF_ABOVE_LIMIT;
}

enum nb_diff_status nb_diff_run(const struct nb_config *config)
{
    struct nb_region region;
    size_t tree_size =
        config->memory_bytes ? NB_MAX(config->memory_bytes / 3, LEAST_MEMORY) : DEFAULT_MEMORY;
    size_t size = nb_round_up(sizeof(struct diff), NB_KIB) + NB_GZIP_MEMORY + 3 * tree_size +
                  NB_COUNT(config->sides) * side_memory(config);
    signal(SIGXFSZ, SIG_IGN);
    if (!nb_region_reserve(&region, size)) {
        nb_log("cannot reserve %zu MiB: %s; lower --memory", size / NB_MIB, strerror(errno));
        return NB_DIFF_ERROR;
    }
    enum nb_diff_status status = compare(config, nb_arena_over(region.start, size), tree_size);
    nb_region_deinit(&region);
    return status;
}
