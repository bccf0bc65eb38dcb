/* Writes the few numbers of the stats that tell a person how a running agent is doing. */
#include "render/formats.h"
#include "report/stats.h"

#include <inttypes.h>
#include <unistd.h>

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
    nb_writer_format(writer, "cost       %.2f%% of a CPU, %s of memory\n",
                     (double)nb_stats_get(stats, "", "cpu_us") / 10 /
                         (double)NB_MAX(duration_ms, 1),
                     size_of(stats, NB_SHARES, NULL, text));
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
