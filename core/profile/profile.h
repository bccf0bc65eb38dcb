/* A run of a window's samples, named: what every sink reads.
 *
 * It holds exactly the functions and stacks that its samples use, each once, so a sink that cannot
 * take it whole asks for a shorter run. It borrows the window's strings and the pool of names. */
#pragma once

#include "profile/window.h"

/* The longest name, with its terminator. A longer one is cut, and ends in "...". */
#define NB_NAME_SIZE 512

enum nb_function_kind {
    NB_FUNCTION_USER,
    NB_FUNCTION_KERNEL,
    NB_FUNCTION_MARK,  /* such as [truncated] */
    NB_FUNCTION_GROUP, /* a thread, a process or a CPU, at the root of its stacks */
};

/* `name` and `file` are ids of strings: the pool's on the way in, the profile's own once in it. */
struct nb_function {
    uint16_t name;
    uint16_t file;
    uint16_t kind;
};

struct nb_sample {
    uint16_t service;
    uint16_t stack;
    uint16_t thread;
    uint32_t time_ms; /* after the window's start */
};

/* A run of samples. */
struct nb_run {
    uint32_t first, count;
};

struct nb_profile {
    const struct nb_window *window;
    struct nb_strings *pool;
    uint32_t start_ms, end_ms; /* after the window's start; every sample is before the end */

    /* Sorted by service, stack, thread and time. A service's samples are one partition. */
    struct nb_sample *samples;
    uint32_t count;

    struct nb_table strings;   /* ids in the pool; the first is "" */
    struct nb_table threads;   /* ids in the window's strings */
    struct nb_table functions; /* nb_function */
    struct nb_table nodes;     /* nb_node */
    struct nb_table stacks;    /* ids of nodes */
};

/* Takes all of the arena, which must have room for the samples of a window like `model`. */
void nb_profile_init(struct nb_profile *profile, struct nb_arena *arena,
                     const struct nb_window *model);

/* `named` has an entry for each of the window's frames, valid for those that the run uses. If it is
 * NULL, every stack becomes [dropped]. False if the profile or the pool is too small. */
NB_MUST_CHECK bool nb_profile_build(struct nb_profile *profile, const struct nb_window *window,
                                    struct nb_run run, const struct nb_function *named,
                                    struct nb_strings *pool);

/* The samples from `first` on that share its service; and also its stack and thread. */
struct nb_run nb_profile_partition(const struct nb_profile *profile, uint32_t first);
struct nb_run nb_profile_alike(const struct nb_profile *profile, uint32_t first);

/* Stores a stack's functions, leaf first, and returns how many: at most NB_FRAME_LIMIT. */
size_t nb_profile_stack(const struct nb_profile *profile, uint32_t stack, uint16_t *functions);

const char *nb_profile_string(const struct nb_profile *profile, uint32_t id);
const char *nb_profile_thread(const struct nb_profile *profile, uint32_t id);
const char *nb_profile_service(const struct nb_profile *profile, uint32_t id);

/* The id of `text` among the profile's strings, or NB_NONE. */
uint32_t nb_profile_find_string(const struct nb_profile *profile, const char *text);
