#include "query/narrowing.h"

#include "base/text.h"
#include "render/formats.h"

#include <stdio.h>

/* The bytes of a thread's name that the kernel keeps. */
#define THREAD_NAME_LENGTH 15

enum result {
    UNTRIED,
    MATCHES,
    DIFFERS,
};

static bool is_thread(const char *wanted, const char *name, uint32_t tid)
{
    const char *at = wanted;
    uint64_t id;
    return strcmp(wanted, name) == 0 ||
           (strlen(name) == THREAD_NAME_LENGTH && strncmp(wanted, name, THREAD_NAME_LENGTH) == 0) ||
           (nb_text_number(&at, 10, &id) && *at == '\0' && id == tid && tid != 0);
}

/* The idle threads have no pid, and neither have the samples that a window had no room for. */
static bool never_has_pid(const char *thread)
{
    return strncmp(thread, "swapper", strlen("swapper")) == 0 || thread[0] == '[';
}

static bool keeps_task(void *context, const struct nb_string_table *strings,
                       const struct nb_task *task)
{
    struct nb_narrowing *narrowing = context;
    const struct nb_criteria *criteria = narrowing->criteria;
    const char *name = nb_string_table_at(strings, task->names[NB_THREAD_NAME]);
    bool has_pid = !criteria->pids[0];
    bool has_thread = !criteria->threads[0];
    for (const uint32_t *it = criteria->pids; *it; it++)
        has_pid |= *it == task->pid;
    for (const char *const *it = criteria->threads; *it; it++)
        has_thread |= is_thread(*it, name, task->tid);
    narrowing->has_unknown_pids |= !has_pid && task->pid == 0 && !never_has_pid(name);
    return has_pid && has_thread;
}

static bool matches(struct nb_narrowing *narrowing, uint16_t name, bool is_kernel)
{
    uint8_t *result = &narrowing->results[name][is_kernel];
    if (*result == UNTRIED) {
        char shown[NB_NAME_SIZE + sizeof(NB_KERNEL_SUFFIX)];
        const char *text = nb_string_table_at(narrowing->strings, name);
        snprintf(shown, sizeof(shown), "%s" NB_KERNEL_SUFFIX, text);
        *result = regexec(&narrowing->pattern, text, 0, NULL, 0) == 0 ||
                          (is_kernel && regexec(&narrowing->pattern, shown, 0, NULL, 0) == 0)
                      ? MATCHES
                      : DIFFERS;
    }
    return *result == MATCHES;
}

/* A level has no stack, so its process's names are matched. */
static bool has_match(struct nb_narrowing *narrowing, const struct nb_profile *profile,
                      const struct nb_sample *sample)
{
    const uint16_t *names = nb_profile_task(profile, sample->task)->names;
    if (nb_type_is_level(profile->type))
        return matches(narrowing, names[NB_THREAD_NAME], false) ||
               (names[NB_SCRIPT_NAME] && matches(narrowing, names[NB_SCRIPT_NAME], false));
    for (uint16_t id = sample->stack; id != NB_ROOT; id = nb_profile_node(profile, id)->parent) {
        const struct nb_function *function =
            &nb_profile_location(profile, nb_profile_node(profile, id)->item)->function;
        if (matches(narrowing, function->name, function->kind == NB_FUNCTION_KERNEL))
            return true;
    }
    return false;
}

void nb_narrowing_match(void *context, struct nb_profile *profile)
{
    struct nb_narrowing *narrowing = context;
    uint32_t kept = 0;
    if (narrowing->strings != profile->string_table ||
        narrowing->generation != profile->string_table->generation)
        memset(narrowing->results, UNTRIED, sizeof(narrowing->results));
    narrowing->strings = profile->string_table;
    narrowing->generation = profile->string_table->generation;
    for (struct nb_sample_range alike = {0}; alike.first + alike.count < profile->count;) {
        alike = nb_profile_alike(profile, alike.first + alike.count);
        if (!has_match(narrowing, profile, &profile->samples[alike.first]))
            continue;
        memmove(&profile->samples[kept], &profile->samples[alike.first],
                alike.count * sizeof(*profile->samples));
        kept += alike.count;
    }
    profile->count = kept;
}

bool nb_narrowing_init(struct nb_narrowing *narrowing, const struct nb_criteria *criteria,
                       struct nb_error *error)
{
    narrowing->filter = (struct nb_load_filter){
        keeps_task, criteria->pattern ? nb_narrowing_match : NULL, narrowing};
    narrowing->criteria = criteria;
    narrowing->strings = NULL;
    narrowing->has_unknown_pids = false;
    return !criteria->pattern || nb_regex_compile(criteria->pattern, &narrowing->pattern, error);
}

void nb_narrowing_deinit(struct nb_narrowing *narrowing)
{
    if (narrowing->criteria->pattern)
        regfree(&narrowing->pattern);
}
