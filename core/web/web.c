#include "web/web.h"

#include "net/socket.h"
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
           (nb_listen_address_is_set(&config->symbols) ? nb_shelf_size() : 0);
}

struct nb_web *nb_web_new(struct nb_arena *arena, const struct nb_web_config *config,
                          const struct nb_viewer_setup *viewer, const char *const *debug_folders)
{
    struct nb_web *web = nb_arena_take(arena, sizeof(*web));
    struct nb_porter *porter = &web->porter;
    web->config = config;
    if (nb_listen_address_is_set(&config->symbols))
        web->shelf = nb_shelf_new(arena, debug_folders);
    if (nb_listen_address_is_set(&config->viewer))
        web->viewer = nb_viewer_new(arena, viewer);
    porter->doors[0] = (struct nb_door){-1, nb_viewer_answer, web->viewer};
    porter->doors[1] = (struct nb_door){-1, nb_shelf_answer, web->shelf};
    porter->stop_fd = -1;

    porter->gate = config->gate;
    const char **host = porter->gate.hosts;
    while (*host)
        host++;
    if (gethostname(web->host_name, sizeof(web->host_name) - 1) == 0 && web->host_name[0])
        *host = web->host_name;
    return web;
}

bool nb_web_open(struct nb_web *web, struct nb_error *error)
{
    const struct nb_listen_address *addresses[] = {&web->config->viewer, &web->config->symbols};
    for (size_t i = 0; i < NB_DOOR_COUNT; i++) {
        struct nb_door *door = &web->porter.doors[i];
        if (door->context && (door->fd = nb_listen(addresses[i], error)) < 0)
            return false;
    }
    return ((web->porter.stop_fd = nb_flag_open()) >= 0 &&
            nb_worker_init(&web->worker, nb_web_stack_size(web->config))) ||
           NB_FAIL(error, "cannot set up the server: %s; check the limits (ulimit -a)",
                   strerror(errno));
}

static void *run_web(void *context)
{
    struct nb_web *web = context;
    setpriority(PRIO_PROCESS, 0, web->niceness);
    if (web->shelf)
        nb_guard_init(&web->shelf->guard);
    nb_porter_run(&web->porter);
    if (web->shelf)
        nb_guard_deinit(&web->shelf->guard);
    return NULL;
}

bool nb_web_start(struct nb_web *web, int niceness)
{
    web->niceness = niceness;
    return nb_worker_start(&web->worker, run_web, web);
}

void nb_web_close(struct nb_web *web)
{
    nb_flag_raise(web->porter.stop_fd);
    nb_worker_join(&web->worker);
    nb_worker_deinit(&web->worker);
    for (size_t i = 0; i < NB_DOOR_COUNT; i++)
        nb_close(&web->porter.doors[i].fd);
    nb_close(&web->porter.stop_fd);
    if (web->shelf)
        nb_shelf_close(web->shelf);
}
