/* SIGINT, SIGTERM and SIGHUP, which must end the process whatever its other threads are doing.
 *
 * A small thread reads each signal and passes it on to the main thread. If the process has not
 * ended some time after the first signal, that thread ends it. */
#pragma once

#include "os/thread.h"

#include <limits.h>
#include <stdatomic.h>
#include <sys/signalfd.h>

#define NB_STOP_STACK_SIZE ((size_t)NB_MAX(PTHREAD_STACK_MIN, 8192))

struct nb_stop_signals {
    int pipe[2]; /* a struct signalfd_siginfo can be read from the first for each signal */
    int signal_fd;
    _Atomic pid_t child; /* that is sent the signal if the process has to be ended; or 0 */
    atomic_uint_least32_t extra_s; /* that the main thread has asked for */
    struct nb_thread worker;
};

#define NB_NO_STOP_SIGNALS                                                                         \
    {                                                                                              \
        {-1, -1}, .signal_fd = -1                                                                  \
    }

/* Blocks the signals, so it must come before there is another thread. Until then, they end the
 * process at once. Both set errno on failure. */
NB_MUST_CHECK bool nb_stop_signals_init(struct nb_stop_signals *stops);
NB_MUST_CHECK bool nb_stop_signals_start(struct nb_stop_signals *stops, pid_t child);
void nb_stop_signals_deinit(struct nb_stop_signals *stops);

/* Says that the main thread has begun to stop, and that the rest may take this much longer. */
void nb_stop_signals_allow(struct nb_stop_signals *stops, uint32_t extra_s);
