#include "os/clock.h"

#include "os/image_dates.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <sys/timex.h>
#include <unistd.h>

uint64_t nb_clock_ns_of(struct timespec time)
{
    return (uint64_t)time.tv_sec * NB_NS_PER_S + (uint64_t)time.tv_nsec;
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return nb_clock_ns_of(time);
}

uint64_t nb_clock_cpu_ns(void)
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t nb_clock_now_ns(void)
{
    return read_clock(NB_STEADY_CLOCK);
}

/* With the clocks read in this order, a delay between the readings can only lower the result. */
uint64_t nb_clock_slept_ns(void)
{
    const uint64_t all_ns = nb_clock_now_ns();
    const uint64_t awake_ns = read_clock(CLOCK_MONOTONIC);
    return all_ns - NB_MIN(awake_ns, all_ns);
}

uint64_t nb_clock_to_wall_ns(uint64_t steady_ns)
{
    return read_clock(CLOCK_REALTIME) - nb_clock_now_ns() + steady_ns;
}

/* The dates are read once, since a shutdown script may rewrite their files while we still run. */
static struct nb_image_dates image_dates;

static void read_image_dates(void)
{
    image_dates = nb_image_dates_read("");
}

/* Whether NTP has set the clock, which overrules a file that is wrongly dated in the future. Under
 * systemd's ProtectClock we cannot ask the kernel, but systemd-timesyncd also leaves a file. */
static bool is_synchronized(void)
{
    struct timex state = {0};
    return adjtimex(&state) >= 0 ? !(state.status & STA_UNSYNC)
                                 : access("/run/systemd/timesync/synchronized", F_OK) == 0;
}

bool nb_clock_is_set(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_image_dates);
    const int64_t uptime_s = (int64_t)(nb_clock_now_ns() / NB_NS_PER_S);
    const int64_t boot_s = (int64_t)nb_clock_to_wall_ns(0) / (int64_t)NB_NS_PER_S;
    return nb_image_dates_clock_is_set(&image_dates, boot_s + uptime_s, uptime_s) ||
           is_synchronized();
}

int nb_clock_timeout_ms(uint64_t now_ns, uint64_t deadline_ns)
{
    if (deadline_ns == NB_NEVER)
        return -1;
    if (deadline_ns <= now_ns)
        return 0;
    return (int)NB_MIN((deadline_ns - now_ns - 1) / NB_NS_PER_MS + 1, INT_MAX);
}

bool nb_wait_for_fd(int fd, short events, uint64_t deadline_ns)
{
    struct pollfd polled = {.fd = fd, .events = events};
    int ready;
    do
        ready = poll(&polled, 1, nb_clock_timeout_ms(nb_clock_now_ns(), deadline_ns));
    while (ready < 0 && errno == EINTR);
    if (ready == 0)
        errno = ETIMEDOUT;
    return ready > 0;
}
