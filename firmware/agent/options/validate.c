/* Derives the settings that depend on other settings, and refuses combinations that conflict. */
#include "base/log.h"
#include "base/text.h"
#include "collect/collector.h"
#include "options/option.h"
#include "os/secret_file.h"

#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_DURATION_MS 10000
#define CONTINUOUS_WINDOW_MS 10000 /* the default with a store, a server or --tui */

#define GRPC_PORT 4317
#define HTTP_PORT 4318
#define SYMBOL_SERVER_PORT 8888

/* By default Pyroscope refuses a series with over 30 labels; nine are nanobee's and its own. */
#define PYROSCOPE_LABEL_LIMIT 30
#define PYROSCOPE_USER_LABEL_LIMIT 21

static bool finish_route(struct nb_parser *parser, struct nb_route *route, uint16_t own_port,
                         struct nb_error *error)
{
    struct nb_config *config = parser->config;
    struct nb_endpoint *endpoint = &route->endpoint;
    bool is_url = endpoint->scheme != NB_SCHEME_NONE;
    bool is_secure =
        endpoint->scheme == NB_SCHEME_HTTPS || (is_url ? parser->forces_tls : parser->wants_tls);
    bool has_web_port = is_url && (is_secure || own_port != GRPC_PORT);
    nb_endpoint_default_port(endpoint, !has_web_port ? own_port : is_secure ? 443 : 80);
    if (is_secure && !NB_WITH_TLS)
        return NB_FAIL(
            error, "this build has no TLS; send to a Collector or a proxy nearby, over http://");
    if (!is_secure && !is_url && !parser->wants_plaintext &&
        (config->report.tls.ca || config->report.tls.certificate))
        return NB_FAIL(error,
                       "certificates are given, but %s would be reached in plaintext; put "
                       "https:// before it, or http:// if that is meant",
                       endpoint->authority);
    route->tls = is_secure ? &config->report.tls : NULL;

    struct nb_error cause;
    if (!parser->proxy || nb_proxy_is_bypassed(endpoint, parser->no_proxy))
        return true;
    route->proxy = &config->report.proxy;
    return nb_proxy_parse(parser->proxy, &config->report.proxy, &cause) ||
           NB_FAIL(error, "https_proxy: %s", cause.message);
}

/* There is no warning for an explicit http://, unless a variable asks for TLS as well. */
static void warn_of_plaintext(const struct nb_parser *parser, const struct nb_route *route,
                              const char *secret)
{
    const struct nb_endpoint *endpoint = &route->endpoint;
    bool is_meant = endpoint->scheme == NB_SCHEME_HTTP && !parser->wants_tls;
    if (!route->tls && !is_meant && !nb_endpoint_is_loopback(endpoint))
        nb_log("WARNING: %s is sent to %s in plaintext, where anybody on the way can read it; "
               "start the address with https://%s",
               secret, endpoint->authority,
               parser->wants_tls ? "" : ", or with http:// if plaintext is meant");
}

/* Any header may hold a token, except the header that selects Pyroscope's tenant. */
static bool may_send_token(const struct nb_export_config *export)
{
    for (const char *const *name = export->headers; *name; name += 2) {
        if (strcmp(*name, "x-scope-orgid") != 0)
            return true;
    }
    return false;
}

/* The endpoint of OTEL_EXPORTER_OTLP_PROFILES_ENDPOINT is used as it is, with any final slash. */
static void finish_http_path(const struct nb_parser *parser, struct nb_endpoint *endpoint)
{
    size_t length = strlen(endpoint->path);
    const char *rest = parser->path_is_exact ? (endpoint->ends_in_slash ? "/" : "")
                       : nb_text_ends_with(endpoint->path, NB_OTLP_PATH) ? ""
                                                                         : NB_OTLP_PATH;
    snprintf(endpoint->path + length, sizeof(endpoint->path) - length, "%s", rest);
}

static bool finish_receiver(struct nb_parser *parser, struct nb_error *error)
{
    struct nb_export_config *export = &parser->config->report.export;
    struct nb_endpoint *endpoint = &export->receiver.endpoint;
    /* After http/json, gRPC would refuse a path, and would take another port than the one meant. */
    bool needs_http = parser->prefers_http && (endpoint->path[0] || !endpoint->port[0]);
    if (!parser->has_protocol && (needs_http || strcmp(endpoint->port, "4318") == 0))
        export->protocol = NB_PROTOCOL_HTTP;
    if (export->protocol == NB_PROTOCOL_GRPC && endpoint->path[0])
        return NB_FAIL(error,
                       "gRPC takes no path; leave out %.60s, or give --otlp-protocol http/protobuf",
                       endpoint->path);
    if (export->protocol == NB_PROTOCOL_HTTP)
        finish_http_path(parser, endpoint);
    if (!finish_route(parser, &export->receiver,
                      export->protocol == NB_PROTOCOL_GRPC ? GRPC_PORT : HTTP_PORT, error))
        return false;
    if (may_send_token(export))
        warn_of_plaintext(parser, &export->receiver, "any token in the headers");
    /* The nine built-in labels include thread.name. Each other attribute becomes a label too. */
    const size_t labels = parser->config->report.label_count + export->sends_host_id +
                          (size_t)__builtin_popcount(export->attributes);
    if (labels > PYROSCOPE_USER_LABEL_LIMIT + 1)
        nb_log("%zu labels and those that are added pass Pyroscope's default limit of %d, and it "
               "would refuse the profiles; give at most %zu, or raise its limit",
               parser->config->report.label_count, PYROSCOPE_LABEL_LIMIT,
               parser->config->report.label_count - (labels - PYROSCOPE_USER_LABEL_LIMIT - 1));
    return true;
}

static bool read_token(struct nb_parser *parser, struct nb_error *error)
{
    static const char scheme[] = "Bearer ";
    char value[sizeof(scheme) + NB_TOKEN_SIZE];
    return nb_token_read(parser->token_path, stpcpy(value, scheme), error) &&
           (parser->config->report.export.upload.authorization =
                nb_parser_copy(parser, value, error));
}

static bool finish_symbol_server(struct nb_parser *parser, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    if (!config->report.exports)
        return NB_FAIL(
            error, "--symbol-server serves a receiver, and there is none; give --otlp-endpoint");
    if (!parser->has_frames)
        config->report.sends_addresses = true;
    config->report.export.upload.is_enabled = config->report.export.upload.mode != NB_UPLOAD_NONE;
    if (!config->report.export.upload.is_enabled)
        return true;
    if (!finish_route(parser, &config->report.export.upload.server, SYMBOL_SERVER_PORT, error))
        return false;
    if (!parser->token_path)
        return true;
    warn_of_plaintext(parser, &config->report.export.upload.server, "the token of --token-file");
    return read_token(parser, error);
}

static bool check_paths(const struct nb_config *config, struct nb_error *error)
{
    struct stat status;
    for (const char *const *folder = config->report.debug_folders; *folder; folder++) {
        if (stat(*folder, &status) != 0 || !S_ISDIR(status.st_mode))
            return NB_FAIL(error, "--debug-dir: there is no folder %s; check the path", *folder);
    }
    for (size_t i = 0; config->report.stats_path && i < config->report.output_count; i++) {
        if (strcmp(config->report.outputs[i].path, config->report.stats_path) == 0)
            return NB_FAIL(error,
                           "--output and --stats-file name the same file; give each its own");
    }
    return !config->report.tls.certificate == !config->report.tls.key ||
           NB_FAIL(error, "--tls-cert and --tls-key go together; give both");
}

static bool finish_types(struct nb_parser *parser, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    struct nb_tracing *tracing = &config->collect.tracing;
    tracing->skips_cpu = nb_tracing_is_on(tracing) && !parser->wants_cpu;
    tracing->command = config->collect.command ? config->collect.command[0] : NULL;
    tracing->debug_folders = config->report.debug_folders;
    if (tracing->heap && !NB_WITH_HEAP)
        return NB_FAIL(error, "this build has no heap profiles; build with -DNANOBEE_HEAP=ON");
    if (tracing->heap && !config->collect.command &&
        (!config->collect.pid || config->collect.pids[1]))
        return NB_FAIL(
            error,
            "--heap slows every allocation, so it takes one program; give --pid or a command");
    const struct nb_report_config *report = &config->report;
    for (size_t i = 0; i < report->timed_count; i++) {
        if (report->timed_outputs[i].format != NB_TIMED_RAW && tracing->skips_cpu &&
            !tracing->off_cpu)
            return NB_FAIL(error,
                           "a trace shows CPU samples and waits; give --on-cpu or --off-cpu");
    }
    tracing->waits = !tracing->off_cpu         ? NB_WAITS_NONE
                     : report->timed_count > 0 ? NB_WAITS_ALL
                     : report->store.path      ? NB_WAITS_LONGEST
                                               : NB_WAITS_NONE;
    if (nb_tracing_is_on(tracing) && config->collect.cpu != NB_NONE)
        return NB_FAIL(error, "--cpu is only for CPU time; leave it out");
    return tracing->min_wait_ns <= tracing->max_wait_ns ||
           NB_FAIL(error, "--min-block-time is over --max-block-time; swap them");
}

/* Gives the reporter the profiles' types, rates and title. The title omits a command's arguments,
 * since they may hold secrets and the output files get passed around. */
static bool describe_profiles(struct nb_parser *parser, struct nb_error *error)
{
    const struct nb_collect_config *collect = &parser->config->collect;
    struct nb_report_config *report = &parser->config->report;
    char process[32];
    report->types = nb_collect_types(collect);
    report->has_waits = collect->tracing.waits != NB_WAITS_NONE;
    report->frequency_hz = collect->frequency_hz;
    report->lacks_lines = !nb_collect_wants_python(collect);
    report->heap_sample_bytes = collect->tracing.heap_sample_bytes;
    report->title = collect->service   ? collect->service
                    : collect->command ? nb_text_basename(collect->command[0])
                    : collect->cgroup  ? collect->cgroup
                    : collect->pid     ? NULL
                                       : collect->selection.names[0];
    snprintf(process, sizeof(process), "process %u%s", collect->pid,
             collect->pids[1] ? " and others" : "");
    return report->title || !collect->pid ||
           (report->title = nb_parser_copy(parser, process, error));
}

static bool check_store(const struct nb_config *config, struct nb_error *error)
{
    return NB_WITH_STORE || !config->report.store.path ||
           NB_FAIL(error, "this build has no store; build with -DNANOBEE_STORE=ON");
}

bool nb_parser_validate(struct nb_parser *parser, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    if (config->collect.command && !config->collect.command[0])
        return NB_FAIL(error, "no command follows --; give one, or leave out the --");
    if ((config->collect.command != NULL) + (config->collect.pid != 0) +
            (config->collect.cgroup != NULL) >
        1)
        return NB_FAIL(error, "--pid, --cgroup and a command exclude each other; give one");

    if (!finish_types(parser, error) || !check_store(config, error) ||
        !nb_parser_validate_incidents(parser, error))
        return false;
    bool is_continuous = config->report.store.path || config->report.incidents == NB_INCIDENTS_ON ||
                         nb_report_has_live_view(&config->report) ||
                         nb_report_serves_symbols(&config->report);
    if (is_continuous && !config->report.flush_interval_ms)
        config->report.flush_interval_ms = CONTINUOUS_WINDOW_MS;
    const bool is_self = config->collect.pid == (uint32_t)getpid();
    bool has_end = config->collect.command || (config->collect.pid && !is_self) ||
                   config->report.flush_interval_ms;
    if (!parser->has_duration && !has_end)
        config->duration_ms = DEFAULT_DURATION_MS;
    bool outlasts_target =
        config->report.store.path || config->report.tui ||
        ((nb_report_has_live_view(&config->report) || nb_report_serves_symbols(&config->report)) &&
         !config->collect.command && !config->collect.pid);
    config->report.top |= !config->report.exports &&
                          config->report.output_count + config->report.timed_count == 0 &&
                          !outlasts_target;
    return describe_profiles(parser, error) && check_paths(config, error) &&
           (!config->report.exports || finish_receiver(parser, error)) &&
           (!parser->has_symbol_server || finish_symbol_server(parser, error)) &&
           nb_parser_validate_views(parser, error);
}

bool nb_parser_validate_query(struct nb_parser *parser, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    if (!nb_parser_validate_answers(parser, error))
        return false;
    if (parser->action == NB_ACTION_DIFF)
        return check_store(config, error) && check_paths(config, error) &&
               nb_parser_validate_diff(parser, error);
    if (!config->report.store.path)
        return NB_FAIL(
            error,
            parser->action == NB_ACTION_SYMBOLIZE
                ? "the input is missing; write nanobee symbolize STORE --debug-dir DIR -o OUT"
                : "the store is missing; give --store DIR");
    if (config->query.from_ms >= config->query.to_ms)
        return NB_FAIL(error, "--from is not before --to; swap them");
    if (config->query.types == 0)
        config->query.types =
            config->report.exports && !nb_report_has_outputs(&config->report) && !config->by
                ? nb_summed_types()
                : 1U << NB_TYPE_CPU;
    config->report.types = config->query.types;
    return check_store(config, error) && check_paths(config, error) &&
           (!config->report.exports || finish_receiver(parser, error));
}
