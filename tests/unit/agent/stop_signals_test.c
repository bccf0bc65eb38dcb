#include "agent/stop_signals.h"
#include "os/clock.h"
#include "os/file.h"
#include "unit.h"

#include <poll.h>
#include <signal.h>

TEST(each_stop_signal_is_passed_on_and_the_thread_then_ends)
{
    const int numbers[] = {SIGTERM, SIGINT, SIGHUP, SIGTERM};
    struct nb_stop_signals stops = NB_NO_STOP_SIGNALS;
    signal(SIGHUP, SIG_DFL);
    assert_true(nb_stop_signals_init(&stops) && nb_stop_signals_start(&stops, 0));
    nb_stop_signals_allow(&stops, 3600);
    for (size_t i = 0; i < NB_COUNT(numbers); i++) {
        struct signalfd_siginfo passed;
        kill(getpid(), numbers[i]);
        assert_true(nb_wait_for_fd(stops.pipe[0], POLLIN, nb_clock_now_ns() + 60 * NB_NS_PER_S));
        assert_int_equal(read(stops.pipe[0], &passed, sizeof(passed)), sizeof(passed));
        assert_int_equal(passed.ssi_signo, numbers[i]);
    }
    nb_stop_signals_deinit(&stops);
    assert_false(stops.worker.is_running);
}

RUN(T(each_stop_signal_is_passed_on_and_the_thread_then_ends))
