#include "commands/diff.h"

#include "base/log.h"
#include "base/text.h"
#include "commands/store_command.h"
#include "os/file.h"
#include "os/memory.h"
#include "render/difference.h"
#include "render/pprof_reader.h"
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
    struct nb_side_facts facts[2];
    struct nb_pprof_column columns[2]; /* zero for a side that is no pprof file */
    size_t tree_size;
    char title[2 * NB_LABEL_SIZE];
};

/* ---- Files ---- */

struct input {
    int fd;
    ssize_t size; /* of what was last read; negative after an error */
    char bytes[16 * NB_KIB];
};

static bool read_more(struct input *input)
{
    return (input->size = read(input->fd, input->bytes, sizeof(input->bytes))) > 0;
}

static bool read_folded(struct diff *diff, struct input *input, size_t side, struct nb_error *error)
{
    nb_folded_reader_start(&diff->reader, &diff->trees[side],
                           diff->config->sides[1].operand ? NULL : &diff->trees[1]);
    for (bool has_bytes = input->size > 0; has_bytes; has_bytes = read_more(input)) {
        if (!nb_folded_reader_feed(&diff->reader, input->bytes, (size_t)input->size, error))
            return false;
    }
    return input->size < 0 || nb_folded_reader_finish(&diff->reader, error);
}

static bool is_gzipped(const struct input *input)
{
    return input->size >= 2 && memcmp(input->bytes, "\x1f\x8b", 2) == 0;
}

/* The file, its contents and their index each get as much memory as a call tree has. */
static bool parse_pprof(struct diff *diff, struct input *input, size_t side, struct nb_arena arena,
                        struct nb_error *error)
{
    const struct nb_config *config = diff->config;
    const bool must_inflate = is_gzipped(input);
    struct nb_writer file = nb_writer_over(nb_arena_take(&arena, diff->tree_size), diff->tree_size);
    struct nb_writer inflated =
        nb_writer_over(nb_arena_take(&arena, diff->tree_size), diff->tree_size);
    for (bool has_bytes = input->size > 0; has_bytes && !file.failed; has_bytes = read_more(input))
        nb_writer_put(&file, input->bytes, (size_t)input->size);
    const bool is_whole =
        !file.failed &&
        (!must_inflate || nb_gzip_decompress(&diff->gzip, file.bytes, file.size, &inflated));
    const struct nb_writer *plain = must_inflate ? &inflated : &file;
    if (file.failed || inflated.failed)
        return NB_FAIL(error, "it has over %zu KiB; give a larger --memory",
                       diff->tree_size / NB_KIB);
    if (!is_whole || !config->sides[1].operand)
        return NB_FAIL(error, is_whole ? "a pprof file holds one side; give two files"
                                       : "its gzip is damaged; check how it was made");
    return nb_pprof_read(plain->bytes, plain->size,
                         config->has_types ? nb_type_name(diff->trees[side].type) : NULL, arena,
                         &diff->trees[side], &diff->columns[side], error);
}

static bool read_pprof(struct diff *diff, struct input *input, size_t side, struct nb_error *error)
{
    struct nb_region region;
    const size_t size = 3 * diff->tree_size + NB_LEAST_PPROF_SCRATCH;
    if (!nb_region_reserve(&region, size))
        return NB_FAIL(error, "cannot reserve %zu MiB: %s; lower --memory", size / NB_MIB,
                       strerror(errno));
    const bool is_read = parse_pprof(diff, input, side, nb_arena_over(region.start, size), error);
    diff->facts[side].period_ns = diff->columns[side].period_ns;
    nb_region_deinit(&region);
    return is_read;
}

static bool read_file(struct diff *diff, size_t side, struct nb_error *error)
{
    const char *path = diff->config->sides[side].operand;
    struct nb_error cause;
    struct input input = {.fd = strcmp(path, "-") == 0
                                    ? dup(STDIN_FILENO)
                                    : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC)};
    if (input.fd < 0)
        return NB_FAIL(error, "cannot read %s: %s; %s", path, strerror(errno),
                       strstr(path, "..") && !strchr(path, '/') ? "a range needs --store DIR"
                                                                : "check the path");
    read_more(&input);
    const bool is_pprof =
        is_gzipped(&input) || nb_text_ends_with(path, ".pprof") || nb_text_ends_with(path, ".pb");
    const bool is_read =
        input.size >= 0 && (is_pprof ? read_pprof : read_folded)(diff, &input, side, &cause);
    nb_close(&input.fd);
    return input.size < 0 ? NB_FAIL(error, "%s: %s; check the path", path, strerror(errno))
                          : is_read || NB_FAIL(error, "%s: %s", path, cause.message);
}

/* ---- The two sides ---- */

static bool names_folded_frames(const struct nb_config *config)
{
    return !nb_report_has_store(&config->report) && config->report.debug_folders[0];
}

/* Returns the bytes needed to read or symbolize one side, apart from its call tree. */
static size_t side_memory(const struct nb_config *config)
{
    return nb_report_has_store(&config->report) ? nb_store_command_memory()
           : names_folded_frames(config)        ? NB_FOLDED_SYMBOLIZER_MEMORY
                                                : 0;
}

static bool read_side(struct diff *diff, struct nb_arena *arena, size_t index,
                      struct nb_error *error)
{
    const struct nb_config *config = diff->config;
    const struct nb_diff_side *side = &config->sides[index];
    if (nb_report_has_store(&config->report))
        return nb_query_load_side(config, index, nb_arena_split(arena, side_memory(config)),
                                  &diff->trees[index], &diff->facts[index], error);
    return !side->operand || read_file(diff, index, error);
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
    const struct nb_pprof_column *columns = diff->columns;
    if (columns[0].name[0] && columns[1].name[0] &&
        (strcmp(columns[0].name, columns[1].name) != 0 ||
         strcmp(columns[0].unit, columns[1].unit) != 0))
        return NB_FAIL(
            error,
            "one file has %s (%s), and the other %s (%s); give --type, or two files of one type",
            columns[0].name, columns[0].unit, columns[1].name, columns[1].unit);
    return !names_folded_frames(config) || name_frames(diff, arena, error);
}

/* Samples of different periods are compared as time, and a store's ranges as rates. */
static double scale_of(const struct diff *diff)
{
    const struct nb_side_facts *facts = diff->facts;
    double scale = facts[0].period_ns && facts[1].period_ns
                       ? (double)facts[1].period_ns / (double)facts[0].period_ns
                       : 1;
    if (!facts[0].period_ns != !facts[1].period_ns)
        nb_log("one side does not give its sample rate, so both are taken to have the same");
    if (facts[0].recorded_ms && facts[1].recorded_ms) {
        nb_log("the sides are compared as rates, over %.1f s and %.1f s",
               (double)facts[0].recorded_ms / 1000, (double)facts[1].recorded_ms / 1000);
        scale *= (double)facts[0].recorded_ms / (double)facts[1].recorded_ms;
    }
    return scale;
}

static double sample_size_of(const struct diff *diff)
{
    for (size_t side = 0; side < NB_COUNT(diff->columns); side++) {
        if (!nb_type_has_times(diff->trees[side].type) ||
            (diff->columns[side].name[0] && !diff->columns[side].has_samples))
            return 0;
    }
    return NB_FOLDED_UNIT;
}

/* ---- The result ---- */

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
    const double limit = config->fail_above_points;
    const double rounding = 1e-9;
    struct nb_function_change worst;
    if (!config->has_fail_above)
        return true;
    if (nb_difference_largest_gain(difference, &worst) <= limit) {
        worst = (struct nb_function_change){nb_call_tree_group("the profile"),
                                            .total = {100, nb_difference_total(difference)}};
        if (worst.total[1] - worst.total[0] - rounding <= limit)
            return true;
    }
    bool is_self = worst.is_new_root || worst.self[1] - worst.self[0] > limit;
    const double *percents = is_self ? worst.self : worst.total;
    nb_log("%s%s grew from %.2f%% to %.2f%% %s(%s), which is more than %g points%s",
           worst.name.text, nb_render_suffix(worst.name), percents[0], percents[1],
           config->is_absolute ? "of the old total " : "", is_self ? "self" : "total", limit,
           nb_difference_is_noise(difference, percents)
               ? "; that is within sampling noise, so take more samples"
               : "");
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
    diff->tree_size = tree_size;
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
    struct nb_difference difference = {
        &diff->trees[0],     &diff->trees[1], diff->title,
        &diff->trees[2],     &diff->gzip,     config->is_absolute ? scale_of(diff) : 0,
        sample_size_of(diff)};
    return !write_out(diff, &difference) ? NB_DIFF_ERROR
           : passes(config, &difference) ? NB_DIFF_PASSED
                                         : NB_DIFF_ABOVE_LIMIT;
}

enum nb_diff_status nb_diff_run(const struct nb_config *config)
{
    struct nb_region region;
    size_t tree_size = config->memory_bytes
                           ? nb_round_up(NB_MAX(config->memory_bytes / 3, LEAST_MEMORY), NB_KIB)
                           : DEFAULT_MEMORY;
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
