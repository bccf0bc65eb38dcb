#include "sampler/plain/sample_filter.h"
#include "unit.h"

#include <sys/prctl.h>

#define COMMAND 5000000 /* beyond any real pid, so that /proc has no say */

static struct nb_sample_filter family_of(uint32_t capacity)
{
    static const struct nb_target target = {NB_SCOPE_FAMILY, .pid = COMMAND};
    struct nb_sample_filter filter;
    struct nb_arena arena = test_arena(nb_sample_filter_size(capacity));
    nb_sample_filter_init(&filter, &arena, &target, capacity);
    return filter;
}

static void forks(struct nb_sample_filter *filter, uint32_t parent, uint32_t child)
{
    nb_sample_filter_note(filter, &(struct nb_task_event){NB_TASK_STARTED, COMMAND + child,
                                                          COMMAND + child, COMMAND + parent,
                                                          .parent_tid = COMMAND + parent});
}

static void exits(struct nb_sample_filter *filter, uint32_t who)
{
    nb_sample_filter_note(
        filter, &(struct nb_task_event){NB_TASK_ENDED, COMMAND + who, .tid = COMMAND + who});
}

/* The thread's name, or NULL if the sample is not kept. */
static const char *sample_of(struct nb_sample_filter *filter, uint32_t who)
{
    static struct nb_raw_sample sample;
    sample = (struct nb_raw_sample){.pid = COMMAND + who, .tid = COMMAND + who};
    return nb_sample_filter_keep(filter, &sample) ? sample.thread : NULL;
}

TEST(descendants_are_kept_under_their_names_until_their_pid_is_reused)
{
    struct nb_sample_filter filter = family_of(8);
    nb_sample_filter_note(&filter,
                          &(struct nb_task_event){NB_TASK_NAMED, COMMAND, COMMAND, .name = "app"});
    forks(&filter, 0, 1);
    forks(&filter, 1, 2);
    forks(&filter, 9, 3);
    exits(&filter, 2);
    assert_string_equal(sample_of(&filter, 2), "app");
    assert_null(sample_of(&filter, 3));
    forks(&filter, 9, 2);
    assert_null(sample_of(&filter, 2));
}

TEST(the_exited_make_room_and_the_rest_are_counted)
{
    struct nb_sample_filter filter = family_of(2);
    for (uint32_t child = 1; child <= 3; child++)
        forks(&filter, 0, child);
    assert_int_equal(filter.counts.untracked, 1);
    exits(&filter, 1);
    forks(&filter, 0, 4);
    assert_true(!sample_of(&filter, 1) && sample_of(&filter, 2) && sample_of(&filter, 4));
    assert_int_equal(filter.counts.untracked, 1);
}

TEST(a_descendant_whose_fork_was_missed_is_found_in_proc)
{
    const struct nb_target target = {NB_SCOPE_FAMILY, .pid = (uint32_t)getppid()};
    struct nb_sample_filter filter;
    struct nb_arena arena = test_arena(nb_sample_filter_size(4));
    nb_sample_filter_init(&filter, &arena, &target, 4);
    struct nb_raw_sample own = {.pid = (uint32_t)getpid(), .tid = (uint32_t)getpid()};
    assert_false(nb_sample_filter_keep(&filter, &own));
    filter.gaps++;
    assert_true(nb_sample_filter_keep(&filter, &own) && nb_sample_filter_keep(&filter, &own));
    char name[NB_THREAD_NAME_SIZE] = "";
    prctl(PR_GET_NAME, name);
    assert_true(name[0] && strcmp(own.thread, name) == 0);
    assert_null(sample_of(&filter, 1));
}

RUN(T(a_descendant_whose_fork_was_missed_is_found_in_proc),
    T(descendants_are_kept_under_their_names_until_their_pid_is_reused),
    T(the_exited_make_room_and_the_rest_are_counted))
