/* A whole pipeline with no kernel and a stepped clock. The test is the sampler: it queues ticks,
 * and the next drain hands them over. The reporter's thread is real. */
#pragma once

#include "agent/pipeline.h"
#include "os/clock.h"
#include "unit.h"

#include <errno.h>
#include <inttypes.h>

static _Atomic uint64_t clock_ns = 1000 * NB_NS_PER_S;
static struct {
    uint32_t queued, taken; /* ticks */
    uint32_t functions;     /* how many different ones the stacks are made of */
} kernel;

/* The build has the linker send the product's calls of each such function here. */
#define DEFINE_FAKE(type, name, ...)                                                               \
    type fake_##name(__VA_ARGS__) __asm__("__wrap_" #name);                                        \
    type fake_##name(__VA_ARGS__)
#define FAKE DEFINE_FAKE
#define UNUSED __attribute__((unused))

/* clang-format off */
FAKE(uint64_t, nb_clock_now_ns, void) { return clock_ns; }
FAKE(void, nb_sampler_deinit, struct nb_sampler *sampler UNUSED) {}
FAKE(void, nb_sampler_run, struct nb_sampler *sampler UNUSED, bool on UNUSED) {}
FAKE(void, nb_sampler_update_cpus, struct nb_sampler *sampler UNUSED, uint64_t now_ns UNUSED, const void *handlers UNUSED) {}
FAKE(enum nb_progress, nb_socket_connect, const void *address UNUSED, int *fd UNUSED) { return errno = ECONNREFUSED, NB_FAILED; }
FAKE(bool, nb_tls_check, const void *files UNUSED, void *error UNUSED) { return true; }
FAKE(int, nb_listen, const void *address UNUSED, void *error UNUSED) { return nb_flag_open(); }
FAKE(bool, nb_sampler_init, struct nb_sampler *sampler, struct nb_arena *arena,
     const struct nb_sampler_config *config, void *error UNUSED)
{
    nb_arena_take(arena, nb_sampler_size(config->cpu_capacity, &config->sizes));
    *sampler = (struct nb_sampler){*config, .bpf_failure = 1, .weight = 1};
    return true;
}
FAKE(void, nb_programs_name_address, const void *programs UNUSED, uint64_t address, char *name, size_t capacity)
{
    snprintf(name, capacity, "function_%" PRIx64, address >> 8);
}
FAKE(struct nb_sample_counts, nb_sampler_count_with_unread, const struct nb_sampler *sampler UNUSED)
{
    return (struct nb_sample_counts){kernel.taken, .unread = kernel.queued};
}
FAKE(void, nb_sampler_drain, struct nb_sampler *sampler UNUSED, uint64_t now_ns,
     const struct nb_sampler_handlers *handlers)
{
    for (; kernel.queued > 0; kernel.queued--) {
        const uint64_t stack[] = {(pick(kernel.functions) + 1) << 8 | 1, (pick(3) + 1) << 8 | 1};
        struct nb_raw_sample tick = {now_ns, .cause = NB_BPF_TICK, .weight = 1, .in_kernel = true,
                                     .thread = "worker", .kernel_stack = stack, .kernel_depth = 2};
        handlers->on_sample(handlers->context, &tick);
    }
}
/* clang-format on */

static const struct nb_machine gateway = {2,    2, 4096, 600 * NB_KIB, sizeof(struct nb_pipeline),
                                          2000, 0, {0}};

static struct nb_region pipeline_memory;

/* A share that is too small for its tables aborts. */
static inline struct nb_pipeline *open_pipeline(const struct nb_agent_config *config,
                                                const struct nb_plan *plan, uint32_t cpus)
{
    static struct nb_fixed_heap heap;
    static struct nb_terminal terminal = NB_NO_TERMINAL;
    struct nb_error failure;
    assert_true(nb_region_reserve(&pipeline_memory, nb_plan_sum(plan, NB_SHARE_STATE)));
    struct nb_arena region =
        nb_arena_over(pipeline_memory.start, nb_plan_sum(plan, NB_SHARE_STATE));
    struct nb_pipeline *pipeline = nb_arena_take(&region, sizeof(*pipeline));
    const struct nb_pipeline_setup setup = {config, plan,     cpus,           0,
                                            1000,   NB_NEVER, {&heap, &heap}, &terminal};
    if (!nb_pipeline_init(pipeline, &region, &setup, &failure))
        fail_msg("%s", failure.message);
    kernel.queued = kernel.taken = 0;
    return pipeline;
}

static inline void close_pipeline(struct nb_pipeline *pipeline)
{
    nb_pipeline_deinit(pipeline);
    nb_region_deinit(&pipeline_memory);
}
