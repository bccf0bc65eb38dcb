#include "agent/reporter.h"

#include "os/clock.h"

#include <errno.h>
#include <poll.h>
#include <sys/resource.h>

bool nb_reporter_init(struct nb_reporter *reporter)
{
    reporter->wake_fd = nb_flag_open();
    reporter->done_fd = nb_flag_open();
    reporter->hurry_fd = nb_flag_open();
    size_t stack_size = nb_round_up(NB_REPORTER_STACK_SIZE, nb_page_size());
    return nb_region_init(&reporter->stack, stack_size, NB_GUARD_GAP) && reporter->wake_fd >= 0 &&
           reporter->done_fd >= 0 && reporter->hurry_fd >= 0;
}

void nb_reporter_deinit(struct nb_reporter *reporter)
{
    nb_close(&reporter->wake_fd);
    nb_close(&reporter->done_fd);
    nb_close(&reporter->hurry_fd);
    nb_region_deinit(&reporter->stack);
}

/* Meanwhile the connection is kept alive. */
static void await_job(struct nb_reporter *reporter)
{
    struct nb_channel *channel = reporter->sinks.exporter.channel;
    while (!nb_flag_take(reporter->wake_fd)) {
        struct nb_wait wait = {NB_NEVER, reporter->wake_fd};
        if (nb_socket_wait(channel ? channel->fd : -1, POLLIN, &wait))
            nb_channel_tend(channel);
    }
}

static void *report(void *context)
{
    struct nb_reporter *reporter = context;
    struct nb_job *job = &reporter->job;
    setpriority(PRIO_PROCESS, 0, reporter->niceness);
    nb_guard_init(&reporter->sinks.guard);
    if (reporter->sinks.config->exports)
        nb_exporter_greet(&reporter->sinks.exporter);
    do {
        atomic_store(&reporter->busy, false);
        nb_flag_raise(reporter->done_fd);
        await_job(reporter);
        (void)atomic_load(&reporter->busy); /* pairs with the store that published the job */
        nb_sinks_flush(&reporter->sinks, job->window, job->flush, &job->stats);
    } while (job->flush != NB_FLUSH_LAST);
    nb_guard_deinit(&reporter->sinks.guard);
    return NULL;
}

bool nb_reporter_start(struct nb_reporter *reporter, int niceness)
{
    reporter->niceness = niceness;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    atomic_store(&reporter->busy, true);
    errno = pthread_attr_setstack(&attributes, reporter->stack.start, reporter->stack.size);
    if (errno == 0)
        errno = pthread_create(&reporter->thread, &attributes, report, reporter);
    return errno == 0;
}

bool nb_reporter_is_busy(struct nb_reporter *reporter)
{
    return atomic_load(&reporter->busy);
}

void nb_reporter_submit(struct nb_reporter *reporter, const struct nb_job *job)
{
    reporter->job = *job;
    nb_flag_take(reporter->hurry_fd);
    atomic_store(&reporter->busy, true);
    nb_flag_raise(reporter->wake_fd);
    if (job->flush == NB_FLUSH_LAST)
        pthread_join(reporter->thread, NULL);
}

void nb_reporter_hurry(struct nb_reporter *reporter)
{
    nb_flag_raise(reporter->hurry_fd);
}

void nb_reporter_await(struct nb_reporter *reporter, uint64_t deadline_ns)
{
    while (nb_reporter_is_busy(reporter)) {
        if (nb_socket_wait(reporter->done_fd, POLLIN, &(struct nb_wait){deadline_ns, -1})) {
            nb_flag_take(reporter->done_fd);
        } else {
            nb_reporter_hurry(reporter);
            deadline_ns = NB_NEVER;
        }
    }
}
