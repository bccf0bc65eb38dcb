#include "sampler/attach_probes.h"

#include "base/log.h"
#include "base/text.h"
#include "os/file.h"
#include "probes/probe_fields.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* One of our events in tracefs, which stands for any number of sites, and its BPF program. */
struct group {
    const char *name;
    enum nb_probe_kind kind;
    enum nb_program program; /* NB_ON_PROBE stands for an --event's own program */
};

static const struct group allocated = {"allocated", NB_PROBE_USER_RETURN, NB_ON_ALLOCATED};

/* Grouped by the order of their arguments. reallocarray, strdup and operator new call these. */
static const struct {
    const char *function;
    struct group group;
} allocators[] = {
    {"malloc", {"malloc", NB_PROBE_USER, NB_ON_MALLOC}},
    {"valloc", {"malloc", NB_PROBE_USER, NB_ON_MALLOC}},
    {"pvalloc", {"malloc", NB_PROBE_USER, NB_ON_MALLOC}},
    {"calloc", {"calloc", NB_PROBE_USER, NB_ON_CALLOC}},
    {"realloc", {"realloc", NB_PROBE_USER, NB_ON_REALLOC}},
    {"memalign", {"memalign", NB_PROBE_USER, NB_ON_MEMALIGN}},
    {"aligned_alloc", {"memalign", NB_PROBE_USER, NB_ON_MEMALIGN}},
    {"posix_memalign", {"posix_memalign", NB_PROBE_USER, NB_ON_POSIX_ALIGN}},
    {"free", {"free", NB_PROBE_USER, NB_ON_FREE}},
};

struct setup {
    struct nb_probes *probes;
    const struct nb_programs *programs;
    const struct nb_target *target;
    struct nb_probe_search search;
    const struct group *group; /* that the sites being found are added to */
    size_t sites, defined;

    /* The --event that is being attached. */
    int event_fd;
    bool has_fields;

    /* Hashes of the sites that count for an --event with no fields. Each counts only for the first.
     */
    uint64_t taken[NB_SITE_LIMIT + NB_TRACEPOINT_LIMIT];
    size_t taken_count;
};

/* ---- Attaching ---- */

static int open_event(struct nb_probes *probes, uint64_t id, int pid, bool is_inherited)
{
    struct perf_event_attr attributes = {PERF_TYPE_TRACEPOINT, sizeof(attributes), .config = id,
                                         .inherit = is_inherited};
    errno = EMFILE;
    if (probes->count == NB_PROBE_FILES)
        return -1;
    probes->ids[probes->count] = id;
    return probes->fds[probes->count++] = (int)syscall(SYS_perf_event_open, &attributes, pid,
                                                       pid > 0 ? -1 : 0, -1, PERF_FLAG_FD_CLOEXEC);
}

/* A uprobe is planted only in the processes that its perf events follow, so further events follow
 * the other processes and the children. Those have no program, which a child's copy would detach on
 * closing. */
static bool follow_others(const struct setup *setup, uint64_t id)
{
    const struct nb_target *target = setup->target;
    bool is_open = target->scope != NB_SCOPE_FAMILY ||
                   open_event(setup->probes, id, (int)target->pid, true) >= 0;
    for (size_t i = 1; is_open && i < target->process_count; i++)
        is_open = open_event(setup->probes, id, (int)target->processes[i].pid, false) >= 0;
    return is_open;
}

/* Attaches the group's program, which then runs on every CPU, whichever the perf event is on. */
static bool attach(struct setup *setup, const char *event, const struct group *group,
                   struct nb_error *error)
{
    struct nb_probes *probes = setup->probes;
    const bool is_event = group->program == NB_ON_PROBE;
    uint64_t id = nb_tracefs_id(&probes->tracefs, event);
    for (uint32_t i = 0; !is_event && i < probes->count; i++) {
        if (probes->ids[i] == id)
            return true;
    }
    int pid = group->kind >= NB_PROBE_USER && setup->target->pid ? (int)setup->target->pid : -1;
    int fd = open_event(probes, id, pid, false);
    if (fd >= 0 &&
        ioctl(fd, PERF_EVENT_IOC_SET_BPF,
              is_event ? setup->event_fd : setup->programs->fds[group->program]) == 0 &&
        (pid < 0 || follow_others(setup, id)))
        return true;
    return NB_FAIL(error, "cannot attach to %s: %s; %s", event, strerror(errno),
                   errno == EPERM || errno == EACCES ? "run as root"
                   : errno == EMFILE                 ? "give fewer events or processes"
                                                     : "the kernel cannot probe there");
}

/* False if an earlier --event counts the site already. */
static bool take(struct setup *setup, const struct nb_probe_site *site)
{
    const char *name = site->path ? site->path : site->name;
    const uint64_t hash =
        ((uint64_t)nb_text_hash(setup->group->kind + 1, name, strlen(name)) << 32) +
        nb_text_hash(NB_TEXT_HASH_START, name, strlen(name)) + site->offset +
        (site->path ? 0 : site->inside);
    if (setup->has_fields || setup->taken_count == NB_COUNT(setup->taken))
        return true;
    for (size_t i = 0; i < setup->taken_count; i++) {
        if (setup->taken[i] == hash)
            return false;
    }
    setup->taken[setup->taken_count++] = hash;
    return true;
}

/* Does nothing if no site has been added to the group. */
static bool attach_group(struct setup *setup, const struct group *group, struct nb_error *error)
{
    char event[64];
    const struct nb_tracefs *tracefs = &setup->probes->tracefs;
    snprintf(event, sizeof(event), "%s:%s", tracefs->group, group->name);
    return nb_tracefs_id(tracefs, event) == 0 || attach(setup, event, group, error);
}

static bool attach_tracepoint(void *context, const struct nb_probe_site *site,
                              struct nb_error *error)
{
    struct setup *setup = context;
    return !take(setup, site) || attach(setup, site->name, setup->group, error);
}

static bool count_tracepoint(void *count, const struct nb_probe_site *site, struct nb_error *error)
{
    (void)site;
    return ++*(size_t *)count <= NB_TRACEPOINT_LIMIT ||
           NB_FAIL(error, "over %d tracepoints match; ask for fewer", NB_TRACEPOINT_LIMIT);
}

/* Checks the limit before any tracepoint is attached, since detaching each is slow. */
static bool check_tracepoints(struct nb_tracefs *tracefs, const struct nb_tracing *tracing,
                              struct nb_error *error)
{
    struct nb_probe_search search = {tracefs, .visit = count_tracepoint, &(size_t){0}};
    for (size_t i = 0; i < tracing->event_count; i++) {
        if (tracing->events[i].kind == NB_PROBE_TRACEPOINT &&
            !nb_probe_sites_find(&search, &tracing->events[i], error))
            return false;
    }
    return true;
}

/* ---- Defining ---- */

static bool define(struct setup *setup, const struct group *group, const struct nb_probe_site *site,
                   struct nb_error *error)
{
    char place[NB_BPF_NAME_SIZE / 2];
    if (site->refusal)
        return NB_FAIL(error, "cannot probe %s in %s: %s", site->name, site->path, site->refusal);
    if (setup->sites++ == NB_SITE_LIMIT)
        return NB_FAIL(error, "over %d functions match; ask for fewer", NB_SITE_LIMIT);
    if (group->program == NB_ON_PROBE && !take(setup, site))
        return true;
    if (site->path)
        snprintf(place, sizeof(place), "/proc/self/fd/%d:0x%" PRIx64, site->fd, site->offset);
    else
        snprintf(place, sizeof(place), "%s+%u", site->name, site->inside);
    if (nb_tracefs_define(&setup->probes->tracefs, group->kind, group->name, place))
        return true;
    return NB_FAIL(error, "cannot probe %s: %s; %s", site->name, strerror(errno),
                   errno == ENOENT && site->path       ? "the kernel needs CONFIG_UPROBE_EVENTS"
                   : errno == EACCES || errno == EROFS ? "run as root, with tracefs writable"
                                                       : "the kernel cannot probe there");
}

static bool define_event(void *context, const struct nb_probe_site *site, struct nb_error *error)
{
    struct setup *setup = context;
    return define(setup, setup->group, site, error);
}

/* Skips a site that cannot be probed, since a glob's matches usually include some. */
static bool define_if_allowed(void *context, const struct nb_probe_site *site,
                              struct nb_error *error)
{
    struct setup *setup = context;
    bool is_defined = define(setup, setup->group, site, error);
    setup->defined += is_defined;
    return is_defined || setup->sites <= NB_SITE_LIMIT;
}

static bool define_allocator(void *context, const struct nb_probe_site *site,
                             struct nb_error *error)
{
    struct setup *setup = context;
    for (size_t i = 0; i < NB_COUNT(allocators); i++) {
        const struct group *group = &allocators[i].group;
        if (strcmp(site->name, allocators[i].function) != 0)
            continue;
        setup->defined++;
        return define(setup, group, site, error) &&
               (group->program == NB_ON_FREE || define(setup, &allocated, site, error));
    }
    return true;
}

/* With several processes, a function need only be in one of them. */
static bool find_sites(struct setup *setup, const struct nb_probe *probe, struct nb_error *error)
{
    struct nb_probe_search search = setup->search;
    bool is_found = nb_probe_sites_find(&search, probe, error);
    for (size_t i = 1; probe->kind >= NB_PROBE_USER && i < setup->target->process_count; i++) {
        search.pid = setup->target->processes[i].pid;
        is_found |= nb_probe_sites_find(&search, probe, error);
    }
    return is_found;
}

static bool set_rule(const struct setup *setup, const struct nb_probe *probe, uint32_t index,
                     struct nb_error *error)
{
    struct nb_bpf_event_rule rule;
    return nb_probe_rule(probe, &setup->probes->tracefs, &nb_register_offsets, &rule, error) &&
           (nb_programs_set_event_rule(setup->programs, index, &rule) ||
            NB_FAIL(error, "cannot set an event's fields: %s; run as root", strerror(errno)));
}

static bool probe_event(struct setup *setup, const struct nb_probe *probe, uint32_t index,
                        struct nb_error *error)
{
    char name[16];
    const struct group group = {name, probe->kind, NB_ON_PROBE};
    const bool is_glob = probe->kind != NB_PROBE_TRACEPOINT && nb_probe_is_wide(probe);
    snprintf(name, sizeof(name), "event%u", index);
    setup->group = &group;
    setup->event_fd = setup->programs->events[index];
    setup->has_fields = nb_probe_has_fields(probe);
    setup->defined = 0;
    setup->search.visit = is_glob                              ? define_if_allowed
                          : probe->kind == NB_PROBE_TRACEPOINT ? attach_tracepoint
                                                               : define_event;
    if (probe->kind == NB_PROBE_USER_RETURN)
        nb_log("a C++ exception that is thrown through %s will end its program", probe->pattern);
    const bool is_attached = (!setup->has_fields || set_rule(setup, probe, index, error)) &&
                             find_sites(setup, probe, error) && (!is_glob || setup->defined > 0) &&
                             attach_group(setup, &group, error);
    setup->group = NULL;
    return is_attached;
}

static bool probe_events(struct setup *setup, const struct nb_tracing *tracing,
                         struct nb_error *error)
{
    for (uint32_t i = 0; i < tracing->event_count; i++) {
        if (!probe_event(setup, &tracing->events[i], i, error))
            return false;
    }
    return true;
}

static bool probe_heap(struct setup *setup, struct nb_error *error)
{
    setup->defined = 0;
    setup->search.visit = define_allocator;
    bool is_found = nb_probe_sites_find(&setup->search,
                                        &(struct nb_probe){NB_PROBE_USER, .pattern = "*"}, error);
    if (setup->defined == 0)
        return NB_FAIL(error, "there is no malloc to probe; a static program needs its symbols, "
                              "and a process its first thread");
    bool ok = is_found && attach_group(setup, &allocated, error);
    for (size_t i = 0; ok && i < NB_COUNT(allocators); i++)
        ok = attach_group(setup, &allocators[i].group, error);
    return ok;
}

bool nb_probes_init(struct nb_probes *probes, const struct nb_programs *programs,
                    const struct nb_target *target, const struct nb_tracing *tracing,
                    struct nb_error *error)
{
    *probes = (struct nb_probes){.tracefs = NB_NO_TRACEFS};
    struct setup setup = {probes, programs, target,
                          .search = {&probes->tracefs, tracing->command ? 0 : target->pid,
                                     tracing->command, .context = &setup, tracing->debug_folders}};
    if (tracing->event_count == 0 && !tracing->heap)
        return true;
    return nb_tracefs_open(&probes->tracefs, error) &&
           check_tracepoints(&probes->tracefs, tracing, error) &&
           probe_events(&setup, tracing, error) &&
           (!NB_WITH_HEAP || !tracing->heap || probe_heap(&setup, error));
}

void nb_probes_deinit(struct nb_probes *probes)
{
    while (probes->count > 0)
        nb_close(&probes->fds[--probes->count]);
    nb_tracefs_close(&probes->tracefs);
}
