/* The stats as JSON, in Prometheus's text format, and as the text of `nanobee status`. */
#include "render/formats.h"
#include "report/stats.h"

#include <inttypes.h>
#include <unistd.h>

#define GAUGE_PARTS 3

static const char *const gauge_parts[GAUGE_PARTS] = {"capacity", "peak", "overflows"};

static uint64_t part_of(const struct nb_gauge *gauge, size_t part)
{
    return part == 0 ? gauge->capacity : part == 1 ? gauge->peak : gauge->overflows;
}

/* One component of a group's dotted path. Beyond the last component, the length is 0. */
struct word {
    int length;
    const char *text;
};

static struct word word_at(const char *group, size_t depth)
{
    for (; depth > 0; depth--) {
        group += strcspn(group, ".");
        group += *group == '.';
    }
    return (struct word){(int)strcspn(group, ".:"), group};
}

/* ---- JSON ---- */

struct json {
    struct nb_writer *writer;
    const char *group; /* the group whose objects are open */
    size_t depth;      /* how many objects are open */
    bool is_empty;     /* the innermost object has no member yet */
};

static void put_key(struct json *json, struct word key)
{
    nb_writer_format(json->writer, "%s\n%*s\"%.*s\": ", json->is_empty ? "" : ",",
                     2 * (int)json->depth + 2, "", key.length, key.text);
    json->is_empty = false;
}

static void move_to_group(struct json *json, const char *group)
{
    size_t shared = 0;
    for (; shared < json->depth; shared++) {
        const struct word old = word_at(json->group, shared);
        const struct word new = word_at(group, shared);
        if (old.length != new.length || memcmp(old.text, new.text, (size_t)old.length) != 0)
            break;
    }
    for (; json->depth > shared; json->depth--)
        nb_writer_format(json->writer, "\n%*s}", 2 * (int)json->depth, "");
    for (json->group = group; word_at(group, json->depth).length > 0; json->depth++) {
        put_key(json, word_at(group, json->depth));
        nb_writer_text(json->writer, "{");
        json->is_empty = true;
    }
}

void nb_stats_write_json(const struct nb_stats *stats, struct nb_writer *writer)
{
    struct json json = {writer, "", 0, true};
    nb_writer_text(writer, "{");
    for (size_t i = 0; i < stats->count; i++) {
        const struct nb_stat *stat = &stats->items[i];
        move_to_group(&json, stat->group);
        put_key(&json, word_at(stat->name, 0));
        if (stats->kinds[i] != NB_STAT_TABLE)
            nb_writer_format(writer, "%" PRIu64, stat->value);
        for (size_t part = 0; stats->kinds[i] == NB_STAT_TABLE && part < GAUGE_PARTS; part++)
            nb_writer_format(writer, "%s\"%s\": %" PRIu64 "%s", part == 0 ? "{" : ", ",
                             gauge_parts[part], part_of(&stats->tables[stat->value], part),
                             part + 1 == GAUGE_PARTS ? "}" : "");
    }
    move_to_group(&json, "");
    nb_writer_text(writer, "\n}\n");
}

/* ---- Prometheus ---- */

static void put_metric_name(struct nb_writer *writer, const char *group, const char *name,
                            bool is_count)
{
    nb_writer_text(writer, "nanobee");
    for (size_t depth = 0; word_at(group, depth).length > 0; depth++)
        nb_writer_format(writer, "_%.*s", word_at(group, depth).length, word_at(group, depth).text);
    nb_writer_format(writer, "%s%s%s", name ? "_" : "", name ? name : "", is_count ? "_total" : "");
}

/* Writes the stats from `first` up to `end` as one metric. For gauges, writes only `part`. */
static void put_metric(const struct nb_stats *stats, size_t first, size_t end, size_t part,
                       struct nb_writer *writer)
{
    const char *group = stats->items[first].group;
    const char *label = strchr(group, ':');
    const bool is_table = stats->kinds[first] == NB_STAT_TABLE;
    const bool is_count = is_table ? part + 1 == GAUGE_PARTS : stats->kinds[first] == NB_STAT_COUNT;
    const char *name = is_table ? gauge_parts[part] : label ? NULL : stats->items[first].name;
    nb_writer_text(writer, "# TYPE ");
    put_metric_name(writer, group, name, is_count);
    nb_writer_text(writer, is_count ? " counter\n" : " gauge\n");
    for (const struct nb_stat *it = stats->items + first; it < stats->items + end; it++) {
        put_metric_name(writer, group, name, is_count);
        if (label)
            nb_writer_format(writer, "{%s=\"%s\"}", label + 1, it->name);
        nb_writer_format(writer, " %" PRIu64 "\n",
                         is_table ? part_of(&stats->tables[it->value], part) : it->value);
    }
}

void nb_stats_write_prometheus(const struct nb_stats *stats, struct nb_writer *writer)
{
    for (size_t first = 0, end = 1; first < stats->count; first = end++) {
        const char *group = stats->items[first].group;
        while (strchr(group, ':') && end < stats->count &&
               strcmp(stats->items[end].group, group) == 0)
            end++;
        for (size_t part = 0; part < (stats->kinds[first] == NB_STAT_TABLE ? GAUGE_PARTS : 1);
             part++)
            put_metric(stats, first, end, part, writer);
    }
}

/* ---- The few numbers that tell a person how a running agent is doing ---- */

static const char *size_of(const struct nb_stats *stats, const char *group, const char *name,
                           char text[NB_AMOUNT_SIZE])
{
    return nb_render_amount(NB_TYPE_RSS, nb_stats_get(stats, group, name), text);
}

void nb_stats_write_status(const struct nb_stats *stats, struct nb_writer *writer)
{
    char text[NB_AMOUNT_SIZE];
    const uint64_t duration_ms = nb_stats_get(stats, "", "duration_ms");
    const uint64_t seconds = duration_ms / 1000;
    nb_writer_format(writer, "agent      process %d, running for %" PRIu64 " h %u min %u s\n",
                     (int)getpid(), seconds / 3600, (unsigned)(seconds / 60 % 60),
                     (unsigned)(seconds % 60));
    const double cpu_s = (double)nb_stats_get(stats, "", "cpu_us") / 1e6;
    nb_writer_format(writer, "cost       %s of memory, and %.2f s of CPU time",
                     size_of(stats, NB_SHARES, NULL, text), cpu_s);
    if (seconds >= 10) /* before then, the start is most of it */
        nb_writer_format(writer, " (%.2f%% of a CPU)", 1e5 * cpu_s / (double)duration_ms);
    nb_writer_text(writer, "\n");
    nb_writer_format(
        writer,
        "samples    %" PRIu64 " taken, at %" PRIu64 " Hz now: %" PRIu64 " delivered, %" PRIu64
        " pending, %" PRIu64 " dropped\n",
        nb_stats_get(stats, "samples", "taken"), nb_stats_get(stats, "sampler", "frequency_hz"),
        nb_stats_get(stats, "samples", "delivered"), nb_stats_get(stats, "samples", "pending"),
        nb_stats_get(stats, NB_DROPPED, NULL));
    if (nb_stats_get(stats, NB_SHARES, "store") > 0)
        nb_writer_format(writer, "store      %s used, %" PRIu64 " samples not written\n",
                         size_of(stats, "store", "bytes", text),
                         nb_stats_get(stats, "store", "failed"));
    if (nb_stats_get(stats, NB_SHARES, "export") > 0)
        nb_writer_format(writer, "export     %" PRIu64 " requests, %" PRIu64 " failed, %s sent\n",
                         nb_stats_get(stats, "export", "requests"),
                         nb_stats_get(stats, "export", "failed_requests"),
                         size_of(stats, "export", "bytes_sent", text));
    if (nb_stats_get(stats, NB_SHARES, "incidents") > 0)
        nb_writer_format(
            writer, "incidents  %" PRIu64 " recorded, %" PRIu64 " repeats, %" PRIu64 " lost\n",
            nb_stats_get(stats, "incidents", "recorded"),
            nb_stats_get(stats, "incidents", "repeats"), nb_stats_get(stats, "incidents", "lost"));
}
