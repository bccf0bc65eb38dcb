#include "web/server_thread.h"

#include "os/file.h"

#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

size_t nb_web_stack_size(const struct nb_web_config *config)
{
    return nb_listen_address_is_set(&config->symbols) ? NB_WEB_SYMBOLS_STACK_SIZE
                                                      : NB_WEB_STACK_SIZE;
}

size_t nb_web_overhead(const struct nb_web_config *config, bool has_store)
{
    return nb_round_up(sizeof(struct nb_web), NB_KIB) +
           (nb_listen_address_is_set(&config->viewer) ? nb_viewer_overhead(has_store) : 0) +
           (nb_listen_address_is_set(&config->symbols) ? nb_symbol_routes_size() : 0);
}

struct nb_web *nb_web_new(struct nb_arena *arena, const struct nb_web_config *config,
                          const struct nb_viewer_setup *viewer, const char *const *debug_folders)
{
    struct nb_web *web = nb_arena_take(arena, sizeof(*web));
    struct nb_http_server *http_server = &web->http_server;
    web->config = config;
    if (nb_listen_address_is_set(&config->symbols))
        web->symbol_routes = nb_symbol_routes_new(arena, debug_folders);
    if (nb_listen_address_is_set(&config->viewer))
        web->viewer = nb_viewer_new(arena, viewer);
    http_server->listeners[0] = (struct nb_listener){-1, nb_viewer_respond, web->viewer};
    http_server->listeners[1] =
        (struct nb_listener){-1, nb_symbol_routes_respond, web->symbol_routes};
    http_server->stop_fd = -1;

    http_server->access_rules = config->access_rules;
    const char **host = http_server->access_rules.hosts;
    while (*host)
        host++;
    if (gethostname(web->host_name, sizeof(web->host_name) - 1) == 0 && web->host_name[0])
        *host = web->host_name;
    return web;
}

bool nb_web_open(struct nb_web *web, struct nb_error *error)
{
    const struct nb_listen_address *addresses[] = {&web->config->viewer, &web->config->symbols};
    for (size_t i = 0; i < NB_LISTENER_COUNT; i++) {
        struct nb_listener *listener = &web->http_server.listeners[i];
        if (listener->context && (listener->fd = nb_listen(addresses[i], error)) < 0)
            return false;
    }
    return ((web->http_server.stop_fd = nb_flag_open()) >= 0 &&
            nb_thread_init(&web->worker, nb_web_stack_size(web->config))) ||
           NB_FAIL(error, "cannot set up the server: %s; check the limits (ulimit -a)",
                   strerror(errno));
}

static void *run_web(void *context)
{
    struct nb_web *web = context;
    setpriority(PRIO_PROCESS, 0, web->niceness);
    if (web->symbol_routes)
        nb_fault_guard_init(&web->symbol_routes->guard);
    nb_http_server_run(&web->http_server);
    if (web->symbol_routes)
        nb_fault_guard_deinit(&web->symbol_routes->guard);
    return NULL;
}

bool nb_web_start(struct nb_web *web, int niceness)
{
    web->niceness = niceness;
    return nb_thread_start(&web->worker, run_web, web);
}

void nb_web_close(struct nb_web *web)
{
    nb_flag_raise(web->http_server.stop_fd);
    nb_thread_join(&web->worker);
    nb_thread_deinit(&web->worker);
    for (size_t i = 0; i < NB_LISTENER_COUNT; i++)
        nb_close(&web->http_server.listeners[i].fd);
    nb_close(&web->http_server.stop_fd);
    if (web->symbol_routes)
        nb_symbol_routes_close(web->symbol_routes);
}
