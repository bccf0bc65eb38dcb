/* Handles SIGINT, SIGTERM and SIGHUP, which must end the process whatever its threads are doing.
 *
 * A small thread reads each signal and passes it on to the main thread. If the process has not
 * ended some time after the first signal, the small thread ends it. It also takes SIGUSR1, which
 * only asks for a flush. */
#pragma once

#include "os/thread.h"

#include <limits.h>
#include <stdatomic.h>
#include <sys/signalfd.h>

#define NB_STOP_STACK_SIZE ((size_t)NB_MAX(PTHREAD_STACK_MIN, 8192))

struct nb_stop_signals {
    int pipe[2]; /* each signal can be read from pipe[0], as a struct signalfd_siginfo */
    int signal_fd;
    int flush_fd;                  /* a flag, raised by SIGUSR1 */
    _Atomic pid_t child;           /* also gets the signal if the process has to be ended; or 0 */
    atomic_uint_least32_t extra_s; /* the extra time that the main thread has asked for */
    struct nb_thread worker;
};

#define NB_NO_STOP_SIGNALS                                                                         \
    {                                                                                              \
        {-1, -1}, -1, .flush_fd = -1                                                               \
    }

/* The first blocks the signals, so it must come before there is another thread. Until then, a
 * signal ends the process at once. Both set errno on failure. */
NB_MUST_CHECK bool nb_stop_signals_init(struct nb_stop_signals *stops);
NB_MUST_CHECK bool nb_stop_signals_start(struct nb_stop_signals *stops, pid_t child);
void nb_stop_signals_deinit(struct nb_stop_signals *stops);

/* Says that the main thread has begun to stop, and that the rest may take this much longer. */
void nb_stop_signals_allow(struct nb_stop_signals *stops, uint32_t extra_s);
