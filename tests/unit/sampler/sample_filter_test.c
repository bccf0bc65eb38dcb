#include "sampler/sample_filter.h"
#include "unit.h"

#include <sys/prctl.h>

#define COMMAND 5000000 /* beyond any real pid, so that /proc has no say */

static struct nb_sieve family_of(uint32_t capacity)
{
    static const struct nb_target target = {NB_SCOPE_FAMILY, .pid = COMMAND};
    struct nb_sieve sieve;
    struct nb_arena arena = test_arena(nb_sieve_size(capacity));
    nb_sieve_init(&sieve, &arena, &target, capacity);
    return sieve;
}

static void forks(struct nb_sieve *sieve, uint32_t parent, uint32_t child)
{
    nb_sieve_note(sieve, &(struct nb_task_event){NB_TASK_STARTED, COMMAND + child, COMMAND + child,
                                                 COMMAND + parent, COMMAND + parent, ""});
}

static void exits(struct nb_sieve *sieve, uint32_t who)
{
    nb_sieve_note(sieve,
                  &(struct nb_task_event){NB_TASK_ENDED, COMMAND + who, .tid = COMMAND + who});
}

/* The thread's name, or NULL if the sample is not kept. */
static const char *sample_of(struct nb_sieve *sieve, uint32_t who)
{
    static struct nb_raw_sample sample;
    sample = (struct nb_raw_sample){.pid = COMMAND + who, .tid = COMMAND + who};
    return nb_sieve_keep(sieve, &sample) ? sample.thread : NULL;
}

TEST(descendants_are_kept_under_their_names_until_their_pid_is_reused)
{
    struct nb_sieve sieve = family_of(8);
    nb_sieve_note(&sieve, &(struct nb_task_event){NB_TASK_NAMED, COMMAND, COMMAND, .name = "app"});
    forks(&sieve, 0, 1);
    forks(&sieve, 1, 2);
    forks(&sieve, 9, 3);
    exits(&sieve, 2);
    assert_string_equal(sample_of(&sieve, 2), "app");
    assert_null(sample_of(&sieve, 3));
    forks(&sieve, 9, 2);
    assert_null(sample_of(&sieve, 2));
}

TEST(the_exited_make_room_and_the_rest_are_counted)
{
    struct nb_sieve sieve = family_of(2);
    for (uint32_t child = 1; child <= 3; child++)
        forks(&sieve, 0, child);
    assert_int_equal(sieve.counts.untracked, 1);
    exits(&sieve, 1);
    forks(&sieve, 0, 4);
    assert_true(!sample_of(&sieve, 1) && sample_of(&sieve, 2) && sample_of(&sieve, 4));
    assert_int_equal(sieve.counts.untracked, 1);
}

TEST(a_descendant_whose_fork_was_missed_is_found_in_proc)
{
    const struct nb_target target = {NB_SCOPE_FAMILY, .pid = (uint32_t)getppid()};
    struct nb_sieve sieve;
    struct nb_arena arena = test_arena(nb_sieve_size(4));
    nb_sieve_init(&sieve, &arena, &target, 4);
    struct nb_raw_sample own = {.pid = (uint32_t)getpid(), .tid = (uint32_t)getpid()};
    assert_false(nb_sieve_keep(&sieve, &own));
    sieve.gaps++;
    assert_true(nb_sieve_keep(&sieve, &own) && nb_sieve_keep(&sieve, &own));
    char name[NB_THREAD_NAME_SIZE] = "";
    prctl(PR_GET_NAME, name);
    assert_true(name[0] && strcmp(own.thread, name) == 0);
    assert_null(sample_of(&sieve, 1));
}

RUN(T(a_descendant_whose_fork_was_missed_is_found_in_proc),
    T(descendants_are_kept_under_their_names_until_their_pid_is_reused),
    T(the_exited_make_room_and_the_rest_are_counted))
