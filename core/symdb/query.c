#include "symdb/query.h"

uint32_t nb_count_boots(struct nb_reader *reader, uint32_t back, struct nb_boot *boot)
{
    struct nb_provenance provenance;
    struct nb_boot last;
    uint32_t count = 0;
    for (uint32_t number = NB_NONE;
         count <= back && (number = nb_folder_before(reader->folder, number));) {
        if (!nb_reader_open(reader, number) || !nb_reader_provenance(reader, &provenance))
            continue;
        count += count == 0 || !nb_boot_is(&last, &provenance.boot);
        last = provenance.boot;
    }
    if (count > back)
        *boot = last;
    return count;
}

void nb_walk_start(struct nb_walk *walk, struct nb_reader *reader, const struct nb_query *query,
                   bool goes_back)
{
    *walk = (struct nb_walk){reader, query, goes_back, .number = goes_back ? NB_NONE : 0};
    if (query->boots_back != NB_NONE)
        nb_count_boots(reader, query->boots_back, &walk->chosen);
}

bool nb_walk_on(struct nb_walk *walk)
{
    struct nb_reader *reader = walk->reader;
    struct nb_boot *boot = &walk->provenance.boot;
    while ((walk->number = walk->goes_back ? nb_folder_before(reader->folder, walk->number)
                                           : nb_folder_after(reader->folder, walk->number))) {
        if (nb_reader_open(reader, walk->number) &&
            nb_reader_provenance(reader, &walk->provenance) &&
            (walk->query->boots_back == NB_NONE || nb_boot_is(boot, &walk->chosen))) {
            nb_reader_date(reader, boot, &walk->known);
            return true;
        }
    }
    nb_reader_close(reader);
    return false;
}

static uint32_t offset_in(uint64_t time_ms, uint64_t start_ms, uint64_t duration_ms)
{
    return (uint32_t)NB_MIN(NB_MAX(time_ms, start_ms) - start_ms, NB_MIN(duration_ms, UINT32_MAX));
}

struct nb_slice nb_walk_slice(const struct nb_walk *walk, uint64_t start_ms, uint64_t duration_ms)
{
    uint64_t wall_ms = nb_boot_wall_ms(&walk->provenance.boot, start_ms);
    return (struct nb_slice){offset_in(walk->query->from_ms, wall_ms, duration_ms),
                             offset_in(walk->query->to_ms, wall_ms, duration_ms),
                             walk->query->service};
}

bool nb_walk_is_past(const struct nb_walk *walk, uint64_t end_ms)
{
    return nb_boot_wall_ms(&walk->provenance.boot, end_ms) < walk->query->from_ms;
}
