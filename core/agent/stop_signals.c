#include "agent/stop_signals.h"

#include "base/error.h"
#include "base/log.h"
#include "os/file.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* The seconds that the main thread gets to finish its current step after a signal. */
#define GRACE_S 5

static _Noreturn void end_process(const struct nb_stop_signals *stops, int number)
{
    nb_log_never_wait(true);
    nb_log_line("nanobee: stuck after a stop signal, so ending now; the latest samples are lost\n");
    const pid_t child = stops->child;
    if (child > 0)
        kill(child, number);
    _exit(EXIT_FAILURE);
}

/* Counts timeouts and reads no clock, so that time spent stopped or suspended is left out. */
static void *pass_on_signals(void *context)
{
    struct nb_stop_signals *stops = context;
    struct signalfd_siginfo signal = {0};
    /* The pipe reports an error when its other end is closed, which ends this thread. */
    struct pollfd fds[] = {{.fd = stops->signal_fd, .events = POLLIN}, {.fd = stops->pipe[1]}};
    for (uint32_t waited_s = 0; !fds[1].revents;) {
        waited_s += poll(fds, NB_COUNT(fds), signal.ssi_signo ? 1000 : -1) == 0;
        if (waited_s >= GRACE_S + atomic_load(&stops->extra_s))
            end_process(stops, (int)signal.ssi_signo);
        struct signalfd_siginfo next;
        if (read(stops->signal_fd, &next, sizeof(next)) <= 0)
            continue;
        if (next.ssi_signo == SIGUSR1) {
            nb_flag_raise(stops->flush_fd);
            continue;
        }
        signal = next;
        if (write(stops->pipe[1], &signal, sizeof(signal)) < 0)
            continue; /* the pipe is full of signals already */
    }
    return NULL;
}

bool nb_stop_signals_init(struct nb_stop_signals *stops)
{
    struct sigaction hangup;
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGUSR1);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* as by nohup */
        sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    stops->signal_fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    stops->flush_fd = nb_flag_open();
    return stops->signal_fd >= 0 && stops->flush_fd >= 0 &&
           pipe2(stops->pipe, O_CLOEXEC | O_NONBLOCK) == 0 &&
           nb_thread_init(&stops->worker, NB_STOP_STACK_SIZE);
}

bool nb_stop_signals_start(struct nb_stop_signals *stops, pid_t child)
{
    stops->child = child;
    return nb_thread_start(&stops->worker, pass_on_signals, stops);
}

void nb_stop_signals_deinit(struct nb_stop_signals *stops)
{
    nb_close(&stops->pipe[0]);
    nb_thread_join(&stops->worker);
    nb_thread_deinit(&stops->worker);
    nb_close(&stops->pipe[1]);
    nb_close(&stops->signal_fd);
    nb_close(&stops->flush_fd);
}

void nb_stop_signals_allow(struct nb_stop_signals *stops, uint32_t extra_s)
{
    atomic_store(&stops->extra_s, extra_s);
}
