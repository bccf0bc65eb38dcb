/* The table of all options, and the setters that store their values. */
#include "options/option.h"
#include "probes/probe_fields.h"

#include "base/option_values.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "os/clock.h"

#define HOUR_MS (UINT64_C(3600) * 1000)
#define DAY_MS (24 * HOUR_MS)

/* Defines a setter that only assigns. */
#define SETTER(name, assignment)                                                                   \
    static bool name(const struct nb_setting *s)                                                   \
    {                                                                                              \
        assignment;                                                                                \
        return true;                                                                               \
    }

SETTER(set_cgroup,
       s->config->collect.cgroup = s->parser->has_target ? s->config->collect.cgroup : s->text)
SETTER(set_cpu, s->config->collect.cpu = (uint32_t)s->number)
SETTER(set_skip_idle, s->config->collect.skip_idle = s->number)
SETTER(set_kernel_unwind, s->config->collect.copies_all = !s->number)
SETTER(set_frequency, s->config->collect.frequency_hz = (uint32_t)s->number)
SETTER(set_time, s->config->duration_ms = s->number; s->parser->has_duration = true)
SETTER(set_flush_interval, s->config->report.flush_interval_ms = s->number)
SETTER(set_group_by_process, s->config->collect.group_by_process = s->number)
SETTER(set_group_by_cpu, s->config->collect.group_by_cpu = s->number)
SETTER(set_on_cpu, s->parser->wants_cpu = s->number)
SETTER(set_off_cpu, s->config->collect.tracing.off_cpu = s->number)
SETTER(set_heap, s->config->collect.tracing.heap = s->number)
SETTER(set_page_faults, s->config->collect.tracing.page_faults = s->number)
SETTER(set_top, s->config->report.top = s->number)
SETTER(set_tui, s->config->report.tui = s->number)
SETTER(set_no_mouse, s->config->report.ignores_mouse = s->number)
SETTER(set_refresh, s->config->report.refresh_ms = s->number)
SETTER(set_update_mode, s->config->report.update_mode = s->number)
SETTER(set_serve_token, s->parser->serve_token_path = s->text)
SETTER(set_stats_file, s->config->report.stats_path = s->text)
SETTER(set_service_source, s->config->collect.service_source = s->number)
SETTER(set_protocol, s->config->report.export.protocol = s->number; s->parser->has_protocol = true)
SETTER(set_compression, s->config->report.export.compression = s->number)
SETTER(set_otlp_version,
       s->config->report.export.version = s->number == 0 ? NB_OTLP_1_9 : NB_OTLP_1_10)
SETTER(set_timeout, s->config->report.export.timeout_ms = (uint32_t)s->number)
SETTER(set_exit_timeout, s->config->report.exit_timeout_ms = s->number)
SETTER(set_frames, s->config->report.sends_addresses = s->number; s->parser->has_frames = true)
SETTER(set_mappings, s->config->report.export.maps_whole_space = s->number)
SETTER(set_heap_period_type, s->config->report.export.calls_heap_space = s->number)
SETTER(set_tls_ca, s->config->report.tls.ca = s->text)
SETTER(set_tls_cert, s->config->report.tls.certificate = s->text)
SETTER(set_tls_key, s->config->report.tls.key = s->text)
SETTER(set_no_proxy, s->parser->no_proxy = s->text)
SETTER(set_upload_mode, s->config->report.export.upload.mode = s->number)
SETTER(set_token_file, s->parser->token_path = s->text)
SETTER(set_store_sync, s->config->report.store.sync_ms = s->number)
SETTER(set_stats, s->config->prints_stats = s->number)
SETTER(set_json, s->config->prints_json = s->number)
SETTER(set_by, s->config->by = NB_BY_PROCESS + s->number)
SETTER(set_step, s->config->step_ms = s->number)
SETTER(set_absolute, s->config->is_absolute = s->number)
SETTER(set_store_frames, s->config->report.stores_functions = s->number)
SETTER(set_incident, s->config->incident = (uint32_t)s->number)
SETTER(set_incidents, s->config->report.incidents = s->number ? NB_INCIDENTS_ON : NB_INCIDENTS_OFF;
       s->parser->has_incidents = true)
SETTER(set_cooldown, s->config->collect.triggers.cooldown_ms = s->number)
SETTER(set_otlp_incidents, s->config->report.exports_incidents = s->number)
SETTER(set_otlp_rss, s->config->report.exports_rss = s->number)
SETTER(set_control, s->config->control_path = s->text)
SETTER(set_config, s->parser->config_path = s->text)
SETTER(set_nothing, (void)s)
SETTER(set_version, s->parser->action = NB_ACTION_VERSION)
SETTER(set_help, s->parser->action = NB_ACTION_HELP + s->number)

static bool read_wait(const struct nb_setting *s, uint64_t least_us, uint64_t most_ms,
                      uint64_t *wait_ns)
{
    uint64_t wait_us;
    if (!nb_value_microseconds(s->text, least_us, most_ms * 1000, &wait_us, s->error))
        return false;
    *wait_ns = wait_us * 1000;
    return true;
}

static bool set_min_wait(const struct nb_setting *s)
{
    return read_wait(s, 0, DAY_MS, &s->config->collect.tracing.min_wait_ns);
}

static bool set_max_wait(const struct nb_setting *s)
{
    return read_wait(s, 1, 3650 * DAY_MS, &s->config->collect.tracing.max_wait_ns);
}

static bool set_timed_output(const struct nb_setting *s, enum nb_timed_format format)
{
    struct nb_report_config *report = &s->config->report;
    if (!NB_WITH_STORE)
        return NB_FAIL(s->error, "this build cannot write '%.200s'; build with -DNANOBEE_STORE=ON",
                       s->text);
    if (format == NB_TIMED_RAW && s->parser->action >= NB_ACTION_QUERY)
        return NB_FAIL(s->error,
                       "only a run writes a .raw recording; copy the store's folder instead");
    report->timed_outputs[report->timed_count++] = (struct nb_timed_output){s->text, format};
    return true;
}

static bool has_room_for_output(const struct nb_setting *s)
{
    return s->config->report.output_count + s->config->report.timed_count < NB_OUTPUT_LIMIT ||
           NB_FAIL(s->error, "too many files; give at most %d", NB_OUTPUT_LIMIT);
}

/* The file gets the format that a file called `name` would. */
static bool add_output(const struct nb_setting *s, const char *name)
{
    const struct nb_report_config *report = &s->config->report;
    const struct nb_format *format = has_room_for_output(s) ? nb_format_of(name, s->error) : NULL;
    for (size_t i = 0; format && i < report->output_count; i++) {
        if (strcmp(report->outputs[i].path, s->text) == 0 && strcmp(s->text, "/dev/null") != 0 &&
            report->outputs[i].format->render != format->render)
            return NB_FAIL(s->error, "%.200s is given for two formats; give each its own file",
                           s->text);
    }
    if (format)
        s->config->report.outputs[s->config->report.output_count++] =
            (struct nb_output){s->text, format};
    return format != NULL;
}

static bool set_output(const struct nb_setting *s)
{
    static const char *const endings[] = {
        [NB_TIMED_RAW] = ".raw", [NB_TIMED_FIREFOX] = ".json.gz", [NB_TIMED_PERFETTO] = ".pftrace"};
    if (s->parser->action == NB_ACTION_SYMBFILE) {
        s->config->symbfile_path = s->text;
        return true;
    }
    for (size_t i = 0; i < NB_COUNT(endings); i++) {
        if (nb_text_ends_with(s->text, endings[i]))
            return has_room_for_output(s) && set_timed_output(s, i);
    }
    return add_output(s, s->text);
}

static bool add_event(const struct nb_setting *s, enum nb_probe_kind kind)
{
    struct nb_tracing *tracing = &s->config->collect.tracing;
    if (tracing->event_count == NB_EVENT_LIMIT)
        return NB_FAIL(s->error, "too many events; give at most %d", NB_EVENT_LIMIT);
    struct nb_probe *probe = &tracing->events[tracing->event_count++];
    return nb_probe_parse(s->text, kind, probe, s->error) &&
           (!probe->condition || nb_condition_check(probe->condition, s->error));
}

/* Defines a setter that only passes one more argument on. */
#define SETTER_WITH(name, function, argument)                                                      \
    static bool name(const struct nb_setting *s)                                                   \
    {                                                                                              \
        return function(s, argument);                                                              \
    }

SETTER_WITH(set_folded_output, add_output, ".folded")
SETTER_WITH(set_svg_output, add_output, ".svg")
SETTER_WITH(set_html_output, add_output, ".html")
SETTER_WITH(set_json_output, add_output, ".json")
SETTER_WITH(set_pprof_output, add_output, ".pprof")
SETTER_WITH(set_event, add_event, NB_PROBE_USER)
SETTER_WITH(set_kprobe, add_event, NB_PROBE_KERNEL)
SETTER_WITH(set_tracepoint, add_event, NB_PROBE_TRACEPOINT)

static bool set_list_probes(const struct nb_setting *s)
{
    return nb_probe_parse(s->text, NB_PROBE_USER, &s->config->probe_to_list, s->error);
}

static bool set_heap_sampling(const struct nb_setting *s)
{
    uint64_t bytes;
    if (!nb_value_size(s->text, 1024 * NB_MIB, &bytes, s->error))
        return false;
    s->config->collect.tracing.heap_sample_bytes = (uint32_t)bytes;
    return bytes > 0 || NB_FAIL(s->error, "0 will not do; 1 samples every allocation");
}

static bool set_debug_folder(const struct nb_setting *s)
{
    return nb_append_text(s, s->config->report.debug_folders, NB_DEBUG_FOLDER_LIMIT);
}

static bool set_endpoint(const struct nb_setting *s)
{
    s->config->report.exports = true;
    return nb_endpoint_parse(s->text, &s->config->report.export.receiver.endpoint, s->error);
}

static bool set_symbol_server(const struct nb_setting *s)
{
    s->parser->has_symbol_server = true;
    return nb_endpoint_parse(s->text, &s->config->report.export.upload.server.endpoint, s->error);
}

/* Any user can read a command line, so a password is wiped from it. */
static bool set_proxy(const struct nb_setting *s)
{
    s->parser->proxy = nb_parser_copy(s->parser, s->text, s->error);
    if (strchr(s->text, '@'))
        memset(s->text, '*', (size_t)(strrchr(s->text, '@') - s->text));
    return s->parser->proxy != NULL;
}

static bool set_insecure(const struct nb_setting *s)
{
    s->parser->wants_plaintext = s->number;
    s->parser->wants_tls = !s->number;
    s->parser->forces_tls = !s->number && s->parser->origin != NB_FROM_ENVIRONMENT;
    return true;
}

static bool set_service(const struct nb_setting *s)
{
    if (!nb_check_label_text(s->text, s->error))
        return false;
    s->config->collect.service = s->text;
    return true;
}

static bool set_attributes(const struct nb_setting *s)
{
    enum {
        HOST_ID = NB_ATTRIBUTE_COUNT
    };
    char *list = nb_parser_copy(s->parser, s->text, s->error);
    uint32_t set = 0;
    if (!list)
        return false;
    for (char *key; (key = strsep(&list, ","));) {
        uint64_t index;
        if (!nb_value_choice(nb_text_trim(key), NB_ATTRIBUTE_KEYS "|host.id|none", &index,
                             s->error))
            return false;
        set |= 1U << (NB_THREAD_NAME + index);
    }
    s->config->report.export.attributes = set & ((1U << NB_ATTRIBUTE_COUNT) - 1);
    s->config->report.export.sends_host_id = set >> HOST_ID & 1;
    return true;
}

static bool set_python(const struct nb_setting *s)
{
    s->config->collect.python = s->number;
    return NB_WITH_PYTHON || s->number == NB_PYTHON_OFF ||
           NB_FAIL(s->error,
                   "this build cannot name Python's functions; build it with NANOBEE_PYTHON");
}

static bool set_memory(const struct nb_setting *s)
{
    uint64_t bytes;
    if (!nb_value_size(s->text, 1024 * NB_MIB, &bytes, s->error))
        return false;
    s->config->memory_bytes = (size_t)NB_MAX(bytes, 1); /* 0 would mean the default */
    return true;
}

static bool set_cpu_budget(const struct nb_setting *s)
{
    double *percent = &s->config->collect.cpu_budget_percent;
    return nb_value_percent(s->text, 100, percent, s->error) &&
           (*percent > 0 || NB_FAIL(s->error, "0 will not do; leave it out for no limit"));
}

static bool set_budget(const struct nb_setting *s)
{
    struct nb_export_config *export = &s->config->report.export;
    return nb_value_rate(s->text, &export->budget_bytes, &export->budget_period_ms, s->error) &&
           (export->budget_bytes >= 10000 ||
            NB_FAIL(s->error,
                    "%.40s will not pay for a request; give 10KB or more, in a longer period",
                    s->text));
}

static bool set_store_size(const struct nb_setting *s)
{
    uint64_t *bytes = &s->config->report.store.cap_bytes;
    s->config->report.store.cap_is_default = false;
    return nb_value_size(s->text, UINT64_C(65536) * NB_MIB, bytes, s->error) &&
           (*bytes >= NB_LEAST_STORE_BYTES ||
            NB_FAIL(s->error, "%.40s is too little; give %zuK or more", s->text,
                    NB_LEAST_STORE_BYTES / NB_KIB));
}

static bool set_replay_rate(const struct nb_setting *s)
{
    struct nb_export_config *export = &s->config->report.export;
    return nb_value_rate(s->text, &export->replay_bytes, &export->replay_period_ms, s->error) &&
           (export->replay_bytes >= 10000 ||
            NB_FAIL(s->error, "%.40s is too little; give 10KB or more, in a longer period",
                    s->text));
}

static bool set_type(const struct nb_setting *s)
{
    const uint32_t sets[] = {nb_types_in_set("heap"), nb_summed_types()};
    uint64_t index;
    if (!nb_value_choice(s->text, NB_QUERY_TYPE_CHOICES, &index, s->error))
        return false;
    s->config->query.types |=
        index < NB_NAMED_TYPE_COUNT ? 1U << index : sets[index - NB_NAMED_TYPE_COUNT];
    return true;
}

static bool read_timestamp(const struct nb_setting *s, uint64_t *timestamp_ms)
{
    uint64_t now_ms = nb_clock_to_wall_ns(nb_clock_now_ns()) / NB_NS_PER_MS;
    return nb_timestamp_parse(s->text, now_ms, timestamp_ms, s->error);
}

static bool set_from(const struct nb_setting *s)
{
    return read_timestamp(s, &s->config->query.from_ms);
}

static bool set_to(const struct nb_setting *s)
{
    return read_timestamp(s, &s->config->query.to_ms);
}

bool nb_read_boot(const char *text, uint32_t *boots_back, struct nb_error *error)
{
    uint64_t back;
    bool is_back = text[0] == '-';
    if (!nb_value_number(text + is_back, 0, is_back ? INT32_MAX : 0, &back, error))
        return NB_FAIL(
            error,
            "'%.40s' will not do; give 0 for the store's latest, -1 for the one before, and so on",
            text);
    *boots_back = (uint32_t)back;
    return true;
}

static bool set_boot(const struct nb_setting *s)
{
    return nb_read_boot(s->text, &s->config->query.boots_back, s->error);
}

#define OTLP(name) "OTEL_EXPORTER_OTLP_*" name
#define RARE .is_rare = true
#define STRICT .is_strict = true
#define SCANS (NB_FOR_QUERY | NB_FOR_SYMBOLIZE)
#define ONCE .single_for = SCANS
#define QUERY .taken_by = NB_FOR_QUERY
#define CAPTURE .taken_by = NB_FOR_CAPTURE
#define LIVE(need) .reloads = NB_RELOADS_##need
#define CLIENTS (NB_FOR_STATUS | NB_FOR_MARK_OR_RELOAD | NB_FOR_CAPTURE)
#define ALIAS RARE, .is_only_a_flag = true
#define READERS (SCANS | NB_FOR_DIFF)
#define ONLY(subcommands)                                                                          \
    RARE, .is_only_a_flag = true, .taken_by = (subcommands) | NB_NOT_FOR_PROFILING

/* clang-format off */
const struct nb_option nb_options[] = {
    {"pid", 'p', NB_OPTION_TEXTS, "PID", nb_set_pid, "profile this process; repeatable", .heading = "Sampling", .taken_by = NB_FOR_CHECK | SCANS, .single_for = NB_FOR_CHECK},
    {"name", 0, NB_OPTION_TEXTS, "NAME", nb_set_name, "only processes of this name; repeatable", RARE},
    {"exclude", 0, NB_OPTION_TEXTS, "NAME", nb_set_exclude, "leave out processes of this name; repeatable", RARE},
    {"cgroup", 0, NB_OPTION_TEXT, "PATH", set_cgroup, .help = "profile a cgroup and those below it"},
    {"cpu", 0, NB_OPTION_NUMBER, "N", set_cpu, "sample one CPU only", 0, UINT16_MAX, RARE},
    {"skip-idle", 0, NB_OPTION_FLAG, "", set_skip_idle, .help = "leave out idle time", CAPTURE},
    {"time", 't', NB_OPTION_DURATION, "TIME", set_time, "stop after this long, in ms or as 30s; 0 = never", .most = 3650 * DAY_MS, CAPTURE},
    {"flush-interval", 0, NB_OPTION_DURATION, "TIME", set_flush_interval, "send and write this often, until stopped", 1, .most = DAY_MS, LIVE(ALWAYS)},
    {"frequency", 'f', NB_OPTION_NUMBER, "HZ", set_frequency, "samples a second on each CPU (99)", 1, .most = 10000, CAPTURE, LIVE(WITH_STORE)},
    {"group-by-process", 0, NB_OPTION_FLAG, "", set_group_by_process, "put each process's stacks under one frame", RARE, CAPTURE},
    {"group-by-cpu", 0, NB_OPTION_FLAG, "", set_group_by_cpu, "put each CPU's stacks under one frame", RARE, CAPTURE},
    {"memory", 0, NB_OPTION_TEXT, "SIZE", set_memory, .help = "the whole cost to the device, such as 4M", .taken_by = NB_FOR_CAPTURE | READERS},
    {"cpu-budget", 0, NB_OPTION_TEXT, "PERCENT", set_cpu_budget, "sample less often to stay under this, of a CPU", RARE},
    {"python", 0, NB_OPTION_CHOICE, "mixed|only|off", set_python, "name Python's own functions (mixed)", RARE, CAPTURE},
    {"kernel-unwind", 0, NB_OPTION_FLAG, "", set_kernel_unwind, "walk known stacks in the kernel (true)", RARE},
    {"dwarf", 0, NB_OPTION_BOOL, "", set_nothing, "accepted; unwinding is always on", RARE},

    {"off-cpu", 0, NB_OPTION_FLAG, "", set_off_cpu, "profile time spent blocked", .heading = "Other profiles, in place of CPU time", RARE, CAPTURE},
    {"min-block-time", 0, NB_OPTION_TEXT, "TIME", set_min_wait, "leave out shorter waits, in us or as 5ms (1)", RARE},
    {"max-block-time", 0, NB_OPTION_TEXT, "TIME", set_max_wait, "and longer ones", RARE},
    {"heap", 0, NB_OPTION_FLAG, "", set_heap, "profile malloc, in a pid or a command", RARE},
    {"heap-sample-bytes", 0, NB_OPTION_TEXT, "SIZE", set_heap_sampling, "between samples, on average (64K)", RARE},
    {"page-faults", 0, NB_OPTION_FLAG, "", set_page_faults, "profile the first touch of memory, in bytes", RARE, CAPTURE},
    {"event", 'e', NB_OPTION_TEXTS, "PROBE", set_event, "count its hits; add ,weight=FIELD or ,if=FIELD>N", RARE, CAPTURE},
    {"list-probes", 0, NB_OPTION_TEXT, "PROBE", set_list_probes, "print what matches, such as 'tracepoint:irq:*'", RARE, .is_only_a_flag = true},
    {"on-cpu", 0, NB_OPTION_FLAG, "", set_on_cpu, "keep CPU time beside these", RARE, CAPTURE},

    {"output", 'o', NB_OPTION_TEXTS, "FILE", set_output, ".svg .html .folded .pprof .pftrace .json.gz .raw", .heading = "Local output", .taken_by = NB_FOR_CAPTURE | NB_FOR_SYMBFILE | READERS, .single_for = NB_FOR_SYMBFILE},
    {"top", 0, NB_OPTION_FLAG, "", set_top, .help = "print the top functions (default with no sink)", .taken_by = NB_FOR_CAPTURE | READERS},
    {"stats-file", 0, NB_OPTION_TEXT, "FILE", set_stats_file, "write memory use and losses as JSON", RARE, CAPTURE},

    {"tui", 0, NB_OPTION_FLAG, "", set_tui, "watch it live, in the terminal", .heading = "Live views, which query also opens on a store", QUERY},
    {"serve", 0, NB_OPTION_OPTIONAL, "[=ADDRESS:PORT]", nb_set_serve, .help = "watch it live, in a browser (127.0.0.1:8000)", QUERY},
    {"no-tui-mouse", 0, NB_OPTION_FLAG, "", set_no_mouse, "leave the mouse to the terminal", RARE, QUERY},
    {"tui-refresh-ms", 0, NB_OPTION_DURATION, "TIME", set_refresh, "how often either is refreshed (1000)", 50, HOUR_MS, RARE},
    {"update-mode", 0, NB_OPTION_CHOICE, "accumulate|reset|decay", set_update_mode, "what the terminal keeps of earlier samples", RARE},
    {"serve-token-file", 0, NB_OPTION_TEXT, "FILE", set_serve_token, "holds the token; needed beyond loopback", RARE, QUERY},
    {"serve-host", 0, NB_OPTION_TEXTS, "NAME", nb_set_serve_host, "answer under this name too; repeatable", RARE, QUERY},

    {"store", 0, NB_OPTION_TEXT, "DIR", nb_set_store, "record there, until stopped", .heading = "The store", .taken_by = NB_FOR_INCIDENTS | READERS | NB_FOR_STORE, .single_for = SCANS | NB_FOR_STORE | NB_FOR_INCIDENTS},
    {"store-size", 0, NB_OPTION_TEXT, "SIZE", set_store_size, "the oldest goes when it is this full (16M)", RARE},
    {"store-sync", 0, NB_OPTION_DURATION, "TIME", set_store_sync, "what is written is synced within this (30s)", 0, DAY_MS, RARE},
    {"store-frames", 0, NB_OPTION_CHOICE, "addresses|functions", set_store_frames, "functions take less room, and give no lines", RARE},
    {"replay-rate", 0, NB_OPTION_TEXT, "SIZE/PERIOD", set_replay_rate, "for sending a backlog (1MB/min)", RARE},

    {"incidents", 0, NB_OPTION_FLAG, "", set_incidents, "print them; with a store they are recorded", .heading = "Incidents: crashes, OOM kills, resets, triggers and marks", RARE},
    {"trigger", 0, NB_OPTION_TEXTS, "CONDITION", nb_set_trigger, "such as 'cpu > 90% for 30s' or 'rss > 100M'", RARE, LIVE(WITH_INCIDENTS)},
    {"trigger-cooldown", 0, NB_OPTION_DURATION, "TIME", set_cooldown, "before a trigger can fire again (5m)", 0, 365 * DAY_MS, RARE, LIVE(WITH_INCIDENTS)},
    {"otlp-incidents", 0, NB_OPTION_FLAG, "", set_otlp_incidents, "send them to the receiver, as OTLP logs", RARE},

    {"service", 0, NB_OPTION_TEXT, "NAME", nb_set_query_service, "only this service", .heading = "For query and symbolize, which also take --pid and the options of output", ONLY(READERS), ONCE},
    {"type", 0, NB_OPTION_TEXTS, "TYPE", set_type, "cpu, off_cpu, inuse_space, ..., heap, all or rss", ONLY(READERS)},
    {"from", 0, NB_OPTION_TEXT, "WHEN", set_from, "-15m, RFC 3339, or seconds since 1970", ONLY(SCANS), ONCE},
    {"to", 0, NB_OPTION_TEXT, "WHEN", set_to, "likewise", ONLY(SCANS), ONCE},
    {"boot", 0, NB_OPTION_TEXT, "N", set_boot, "0 for the latest, -1 for the one before", ONLY(SCANS), ONCE},
    {"incident", 0, NB_OPTION_NUMBER, "ID", set_incident, "only the minute before this incident", 1, UINT32_MAX - 1, ONLY(SCANS), ONCE},
    {"thread", 0, NB_OPTION_TEXTS, "NAME", nb_set_thread, "only threads of this name or id; repeatable", ONLY(SCANS)},
    {"match", 0, NB_OPTION_TEXT, "REGEX", nb_set_match, "only stacks with a function that matches", ONLY(SCANS), ONCE},
    {"by", 0, NB_OPTION_CHOICE, "process|thread|service|event|function|time", set_by, "print a table, or a chart over time", ONLY(NB_FOR_QUERY), ONCE},
    {"step", 0, NB_OPTION_DURATION, "TIME", set_step, "of the chart; by default, for up to 40 rows", 1, 3650 * DAY_MS, ONLY(NB_FOR_QUERY), ONCE},
    {"json", 0, NB_OPTION_FLAG, "", set_json, "print JSON; also for incidents and status", ONLY(NB_FOR_QUERY | NB_FOR_INCIDENTS | NB_FOR_STATUS)},
    {"stats", 0, NB_OPTION_FLAG, "", set_stats, "print what was read, and what was needed", ONLY(NB_FOR_QUERY)},

    {"fail-above", 0, NB_OPTION_TEXT, "PERCENT", nb_set_fail_above, "fail if a function's share grows by more", .heading = "For diff, which with --store takes FROM..TO or boot:N, --service and --type", ONLY(NB_FOR_DIFF), .single_for = NB_FOR_DIFF},
    {"absolute", 0, NB_OPTION_FLAG, "", set_absolute, "compare amounts, in percent of the old total", ONLY(NB_FOR_DIFF)},

    {"otlp-endpoint", 0, NB_OPTION_TEXT, "URL", set_endpoint, "send to this OTLP receiver, or to HOST:PORT", .variable = OTLP("ENDPOINT"), .heading = "Export", QUERY, ONCE, STRICT},
    {"otlp-service-name", 0, NB_OPTION_TEXT, "NAME", set_service, "default: the command's, or each program's", .variable = "OTEL_SERVICE_NAME"},
    {"service-from", 0, NB_OPTION_CHOICE, "exe|unit|container|script", set_service_source, "what gives each process its service name (exe)", RARE},
    {"label", 0, NB_OPTION_PAIRS, "KEY=VALUE", nb_set_label, "add a resource attribute; repeatable", .variable = "OTEL_RESOURCE_ATTRIBUTES", RARE, QUERY},
    {"otlp-attributes", 0, NB_OPTION_TEXT, "LIST", set_attributes, "such as host.id,process.pid (thread.name)", RARE, QUERY},
    {"otlp-protocol", 0, NB_OPTION_CHOICE, "grpc|http/protobuf", set_protocol, "grpc, unless the port is 4318", .variable = OTLP("PROTOCOL"), RARE, QUERY},
    {"otlp-compression", 0, NB_OPTION_CHOICE, "gzip|zstd|none", set_compression, "lowered if the receiver refuses it (gzip)", .variable = OTLP("COMPRESSION"), RARE, QUERY},
    {"otlp-version", 0, NB_OPTION_CHOICE, "1.9|1.10|1.11", set_otlp_version, "of the receiver's protocol (1.10)", RARE, QUERY},
    {"otlp-frames", 0, NB_OPTION_CHOICE, "names|addresses", set_frames, "names, unless there is a symbol server", RARE, QUERY},
    {"otlp-mappings", 0, NB_OPTION_CHOICE, "segments|whole", set_mappings, "Parca needs whole ones (segments)", RARE, QUERY},
    {"otlp-heap-period-type", 0, NB_OPTION_CHOICE, "memory|space", set_heap_period_type, "Pyroscope files the heap under it (memory)", RARE, QUERY},
    {"otlp-rss", 0, NB_OPTION_FLAG, "", set_otlp_rss, "also send the sizes that the store records", RARE},
    {"otlp-header", 0, NB_OPTION_PAIRS, "KEY=VALUE", nb_set_header, "send this header; repeatable", .variable = OTLP("HEADERS"), RARE, QUERY, LIVE(ALWAYS)},
    {"otlp-header-file", 0, NB_OPTION_TEXTS, "FILE", nb_set_header_file, "send the headers in it, one to a line", RARE, QUERY, LIVE(ALWAYS)},

    {"otlp-insecure", 0, NB_OPTION_BOOL, "", set_insecure, "=false turns on TLS, as https:// does", .variable = OTLP("INSECURE"), STRICT, .heading = "The link", RARE, QUERY},
    {"tls-ca", 0, NB_OPTION_TEXT, "FILE", set_tls_ca, "trust these CAs, and not the system's", .variable = OTLP("CERTIFICATE"), STRICT, RARE, QUERY},
    {"tls-cert", 0, NB_OPTION_TEXT, "FILE", set_tls_cert, "our certificate, for mutual TLS", .variable = OTLP("CLIENT_CERTIFICATE"), STRICT, RARE, QUERY},
    {"tls-key", 0, NB_OPTION_TEXT, "FILE", set_tls_key, "its key", .variable = OTLP("CLIENT_KEY"), STRICT, RARE, QUERY},
    {"https-proxy", 0, NB_OPTION_TEXT, "URL", set_proxy, "connect through this HTTP proxy", .variable = "https_proxy", STRICT, RARE, QUERY},
    {"no-proxy", 0, NB_OPTION_TEXT, "LIST", set_no_proxy, "but not to these hosts", .variable = "no_proxy", STRICT, RARE, QUERY},
    {"otlp-timeout", 0, NB_OPTION_DURATION, "TIME", set_timeout, "to connect, and for each request (10s)", 1, HOUR_MS, .variable = OTLP("TIMEOUT"), RARE, QUERY},
    {"exit-timeout", 0, NB_OPTION_DURATION, "TIME", set_exit_timeout, "to deliver what is left at the end (10s)", 0, DAY_MS, RARE, QUERY},
    {"upload-budget", 0, NB_OPTION_TEXT, "SIZE/PERIOD", set_budget, "the most on the wire, such as 20MB/day", RARE},

    {"symbol-server", 0, NB_OPTION_TEXT, "URL", set_symbol_server, "send addresses, and upload symbols there", .heading = "Symbols"},
    {"symbol-server-listen", 0, NB_OPTION_TEXT, "[ADDRESS:]PORT", nb_set_symbol_listen, "send addresses, and serve devfiler from here", RARE},
    {"symbol-upload", 0, NB_OPTION_CHOICE, "auto|symbols|binary|none", set_upload_mode, "what may leave the device (auto)", RARE},
    {"token-file", 0, NB_OPTION_TEXT, "FILE", set_token_file, "holds the symbol server's token", RARE, LIVE(ALWAYS)},
    {"debug-dir", 0, NB_OPTION_TEXTS, "DIR", set_debug_folder, "look for debug files here too; repeatable", RARE, .taken_by = NB_FOR_INCIDENTS | NB_FOR_CAPTURE | NB_FOR_SYMBFILE | READERS},

    {"collapse", 'c', NB_OPTION_TEXTS, "FILE", set_folded_output, "write folded stacks, whatever the file's name", .heading = "Other flags of profile-bee", ALIAS},
    {"svg", 's', NB_OPTION_TEXTS, "FILE", set_svg_output, "likewise, a flame graph", ALIAS},
    {"html", 0, NB_OPTION_TEXTS, "FILE", set_html_output, "likewise, the page", ALIAS},
    {"json", 0, NB_OPTION_TEXTS, "FILE", set_json_output, "likewise, a tree for d3-flame-graph", ALIAS},
    {"pprof", 0, NB_OPTION_TEXTS, "FILE", set_pprof_output, "likewise, pprof", ALIAS},
    {"cmd", 0, NB_OPTION_TEXT, "COMMAND", nb_set_command, "as -- COMMAND, split at spaces", ALIAS},
    {"kprobe", 0, NB_OPTION_TEXTS, "FUNCTION", set_kprobe, "as -e kprobe:FUNCTION", ALIAS},
    {"uprobe", 0, NB_OPTION_TEXTS, "FUNCTION", set_event, "as -e uprobe:FUNCTION", ALIAS},
    {"tracepoint", 0, NB_OPTION_TEXTS, "CATEGORY:NAME", set_tracepoint, "as -e tracepoint:CATEGORY:NAME", ALIAS},
    {"uprobe-pid", 0, NB_OPTION_TEXTS, "PID", nb_set_pid, "as --pid", ALIAS},
    {"self-profile", 0, NB_OPTION_FLAG, "", nb_set_self_profile, "profile nanobee itself, by default for 10 s", ALIAS},
    {"stream-mode", 0, NB_OPTION_NUMBER, "N", set_nothing, "accepted; every sample is always counted", 0, UINT8_MAX, ALIAS},

    {"config", 0, NB_OPTION_TEXT, "FILE", set_config, "read settings from it (" NB_CONFIG_PATH ")", .heading = "General", .is_only_a_flag = true},
    {"control", 0, NB_OPTION_TEXT, "PATH", set_control, "a socket for status, capture, mark and reload", RARE, .taken_by = CLIENTS},
    {"help", 'h', NB_OPTION_CHOICE, "usual|all|man|bash", set_help, "--help=all lists every option", RARE, .is_only_a_flag = true, .taken_by = NB_FOR_CHECK | NB_FOR_INCIDENTS | CLIENTS | NB_FOR_SYMBFILE | READERS | NB_FOR_STORE},
    {"version", 'V', NB_OPTION_FLAG, "", set_version, "print the version", RARE, .is_only_a_flag = true},
};
/* clang-format on */

const size_t nb_option_count = NB_COUNT(nb_options);
_Static_assert(NB_COUNT(nb_options) <= NB_OPTION_LIMIT, "the parser has a place for each");
