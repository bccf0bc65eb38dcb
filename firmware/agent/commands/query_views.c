/* nanobee query --serve and --tui: open a store in the views of a run, until the user stops them.
 */
#include "base/log.h"
#include "commands/store_command.h"
#include "os/file.h"
#include "tui/tui.h"
#include "web/server_thread.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

/* Any type may be found in the store, and each has a call tree. One more is for the view's copy. */
static size_t memory_for_views(const struct nb_config *config)
{
    return nb_report_has_live_view(&config->report)
               ? 2 * NB_SCAN_MEMORY +
                     nb_query_table_memory(config) * (nb_types_count(nb_summed_types()) + 1)
               : 0;
}

/* Returns a descriptor that becomes readable when a signal asks us to stop. */
static int catch_stop_signals(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static struct nb_arena take_memory(struct nb_store_command *command, size_t overhead)
{
    const struct nb_config *config = command->config;
    return nb_arena_split(&command->arena,
                          overhead + nb_query_table_memory(config) *
                                         (nb_types_count(config->query.types) + 1));
}

static void stop_at_first(void *scan, const struct nb_profile *profile,
                          const struct nb_segment_header *header)
{
    (void)profile, (void)header;
    ((struct nb_scan *)scan)->is_stopped = true;
}

static bool serve(struct nb_store_command *command, uint64_t *matches, struct nb_error *error)
{
    const struct nb_config *config = command->config;
    *matches += nb_store_command_scan(
        command, &config->query, (struct nb_scan_visitor){stop_at_first, .context = command->scan});
    if (*matches == 0)
        return true;
    const struct nb_store_source store = {config->report.store.path, config->query, NB_SCAN_MEMORY,
                                          command->scan->loader->options};
    const struct nb_viewer_setup setup = {command->title, config->query.types,
                                          (uint32_t)(NB_NS_PER_S / command->period_ns),
                                          config->report.refresh_ms, .store = store};
    struct nb_arena arena =
        take_memory(command, nb_web_overhead(&config->report.web, true) + NB_SCAN_MEMORY);
    struct nb_web *web =
        nb_web_new(&arena, &config->report.web, &setup, config->report.debug_folders);
    const bool is_open = nb_web_open(web, error);
    if (is_open) {
        nb_close(&web->http_server.stop_fd);
        web->http_server.stop_fd = catch_stop_signals();
        nb_log("serving http://%s/", config->report.web.viewer.text);
        nb_http_server_run(&web->http_server);
    }
    nb_web_close(web);
    return is_open;
}

static void add_to_view(void *live, const struct nb_profile *profile,
                        const struct nb_segment_header *header)
{
    (void)header;
    nb_live_trees_add(live, profile);
}

static bool show_in_terminal(struct nb_store_command *command, uint64_t *matches,
                             struct nb_error *error)
{
    const struct nb_config *config = command->config;
    struct nb_terminal terminal = NB_NO_TERMINAL;
    struct nb_arena arena = take_memory(command, nb_tui_overhead());
    struct nb_tui *tui =
        nb_tui_new(&arena, config->query.types, NB_UPDATE_ACCUMULATE, command->title);
    const uint32_t attributes =
        1U << NB_PROCESS_ID | 1U << NB_EXECUTABLE_NAME | 1U << NB_SCRIPT_NAME;
    *matches += nb_store_command_scan(
        command, &config->query,
        (struct nb_scan_visitor){add_to_view, &tui->live, .attributes = attributes});
    if (*matches == 0)
        return true;
    tui->status = (struct nb_run_status){
        nb_query_extent(&command->reader, &config->query).recorded_ms * NB_NS_PER_MS,
        .is_stored = true, .has_mixed_rates = command->scan->counts.has_mixed_rates};
    if (!nb_terminal_init(&terminal, !config->report.ignores_mouse, error))
        return false;
    struct pollfd fds[2] = {{catch_stop_signals(), POLLIN, 0}};
    const bool is_shown =
        (nb_tui_open(tui, &terminal) && nb_tui_start(tui, 0)) ||
        NB_FAIL(error, "cannot start the view's thread: %s; check the limits (ulimit -a)",
                strerror(errno));
    fds[1] = (struct pollfd){tui->quit_fd, POLLIN, 0};
    nb_tui_refresh(tui);
    while (is_shown && poll(fds, NB_COUNT(fds), -1) <= 0)
        continue;
    nb_tui_close(tui);
    nb_terminal_deinit(&terminal);
    return is_shown;
}

static bool open_view(struct nb_store_command *command, uint64_t *matches)
{
    struct nb_error error;
    const bool is_done = nb_report_has_tui(&command->config->report)
                             ? show_in_terminal(command, matches, &error)
                             : NB_WITH_SERVE && serve(command, matches, &error);
    if (!is_done)
        nb_log("%s", error.message);
    return is_done;
}

const struct nb_answer nb_answer_views = {memory_for_views, open_view};
