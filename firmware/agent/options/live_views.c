/* The options of the live views and of the agent's own server, and what follows from them. */
#include "base/option_values.h"
#include "options/option.h"
#include "os/secret_file.h"

#define VIEWER_PORT 8000
#define SYMBOLS_PORT 8888

bool nb_set_serve(const struct nb_setting *s)
{
    struct nb_listen_address *address = &s->config->report.web.viewer;
    bool is_on = true;
    if (s->text && !nb_value_bool(s->text, &is_on))
        return nb_listen_address_parse(s->text, VIEWER_PORT, address, s->error);
    *address = (struct nb_listen_address){0};
    return !is_on || nb_listen_address_parse("", VIEWER_PORT, address, s->error);
}

bool nb_set_symbol_listen(const struct nb_setting *s)
{
    return nb_listen_address_parse(s->text, SYMBOLS_PORT, &s->config->report.web.symbols, s->error);
}

bool nb_set_serve_host(const struct nb_setting *s)
{
    const char **hosts = s->config->report.web.access_rules.hosts;
    size_t count = 0;
    while (hosts[count])
        count++;
    if (count == NB_HOST_LIMIT)
        return NB_FAIL(s->error, "too many names; give at most %d", NB_HOST_LIMIT);
    hosts[count] = s->text;
    return !strpbrk(s->text, ":/, ") ||
           NB_FAIL(s->error, "'%.60s' is not a host's name; give one, with no port", s->text);
}

static bool check_listener(const struct nb_parser *parser, const struct nb_listen_address *address,
                           struct nb_error *error)
{
    if (!nb_listen_address_is_set(address))
        return true;
    if (!NB_WITH_SERVE)
        return NB_FAIL(error, "this build has no server; build with -DNANOBEE_SERVE=ON");
    return nb_listen_address_is_loopback(address) || parser->serve_token_path ||
           NB_FAIL(error,
                   "anybody who can reach %s could read the profiles; give "
                   "--serve-token-file, or stay on loopback and use ssh -L",
                   address->text);
}

static bool read_serve_token(struct nb_parser *parser, struct nb_error *error)
{
    char token[NB_TOKEN_SIZE];
    return nb_token_read(parser->serve_token_path, token, error) &&
           (parser->config->report.web.access_rules.token = nb_parser_copy(parser, token, error));
}

bool nb_parser_validate_views(struct nb_parser *parser, struct nb_error *error)
{
    struct nb_config *config = parser->config;
    if (config->report.tui && !NB_WITH_TUI)
        return NB_FAIL(error, "this build has no terminal view; build with -DNANOBEE_TUI=ON");
    if (!check_listener(parser, &config->report.web.viewer, error) ||
        !check_listener(parser, &config->report.web.symbols, error))
        return false;
    if (nb_report_serves_symbols(&config->report) && !config->report.exports)
        return NB_FAIL(error, "--symbol-server-listen serves a receiver, and there is none; give "
                              "--otlp-endpoint");
    if (!parser->has_frames && nb_report_has_live_view(&config->report))
        config->report.sends_addresses = false;
    else if (!parser->has_frames && nb_report_serves_symbols(&config->report))
        config->report.sends_addresses = true;
    return !parser->serve_token_path ||
           !(nb_report_serves_page(&config->report) || nb_report_serves_symbols(&config->report)) ||
           read_serve_token(parser, error);
}
