#include "serve.h"

#include "base/log.h"
#include "os/file.h"
#include "os/secret_file.h"
#include "routes.h"

#include <errno.h>
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#define CONNECTION_LIMIT 128
#define IDLE_SECONDS 30
#define THREAD_STACK_SIZE NB_MIB

struct secrets {
    char token[NB_TOKEN_SIZE], certificate[64 * NB_KIB], key[32 * NB_KIB];
};

static bool read_secrets(const struct nb_server_config *config, struct secrets *secrets,
                         struct nb_error *error)
{
    if (config->token_path && !nb_token_read(config->token_path, secrets->token, error))
        return false;
    return !config->certificate_path ||
           (nb_secret_read(config->certificate_path, secrets->certificate,
                           sizeof(secrets->certificate), error) &&
            nb_secret_read(config->key_path, secrets->key, sizeof(secrets->key), error));
}

static int listen_at(const struct nb_server_config *config, struct nb_error *error)
{
    char port[8];
    struct addrinfo *found;
    snprintf(port, sizeof(port), "%u", config->port);
    int code =
        getaddrinfo(config->address, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    if (code != 0) {
        nb_error_set(error, "cannot listen on %s: %s; give an address of this machine",
                     config->address, gai_strerror(code));
        return -1;
    }
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) != 0 || listen(fd, SOMAXCONN) != 0) {
        nb_error_set(error, "cannot listen on %s port %s: %s; choose another --bind or --port",
                     config->address, port, strerror(errno));
        nb_close(&fd);
    }
    freeaddrinfo(found);
    return fd;
}

static struct MHD_Daemon *start(int listener, struct nb_routes *routes, struct secrets *tls)
{
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, CONNECTION_LIMIT, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
        {MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_SIZE, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)nb_routes_end, routes},
        {tls ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0, tls ? tls->certificate : NULL},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, tls ? tls->key : NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    return MHD_start_daemon(flags | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, nb_routes_handle,
                            routes, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}

bool nb_serve(const struct nb_symbol_store *store, const struct nb_server_config *config,
              struct nb_error *error)
{
    struct secrets secrets = {0};
    struct nb_routes routes = {.token = config->token_path ? secrets.token : NULL};
    nb_uploads_init(&routes.uploads, store, config->upload_limit);
    int listener = read_secrets(config, &secrets, error) ? listen_at(config, error) : -1;
    if (listener < 0)
        return false;

    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    bool has_tls = config->certificate_path != NULL;
    struct MHD_Daemon *daemon = start(listener, &routes, has_tls ? &secrets : NULL);
    if (!daemon)
        return NB_FAIL(error, "cannot start serving%s",
                       has_tls ? "; --tls-cert and --tls-key must be a matching pair, in PEM" : "");

    nb_log("serving %s over %s on %s port %u", store->root, has_tls ? "HTTPS" : "HTTP",
           config->address, config->port);
    sigwait(&stops, &(int){0});
    MHD_stop_daemon(daemon);
    return true;
}
