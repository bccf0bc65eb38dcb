#include "query/ranking.h"

#include "calltree/trees_by_type.h"

#include <stdio.h>
#include <stdlib.h>

/* A row's key is its boot's hash, its pid and its thread's id, each in this many hex digits, and
 * then its name. */
#define DIGITS 8
#define PREFIX_LENGTH (3 * DIGITS)

#define PROCESS_ATTRIBUTES (1U << NB_PROCESS_ID | 1U << NB_EXECUTABLE_NAME | 1U << NB_SCRIPT_NAME)

const char *nb_ranking_event_of(const struct nb_profile *profile, uint16_t stack)
{
    for (; stack != NB_ROOT; stack = nb_profile_node(profile, stack)->parent) {
        const struct nb_function *function =
            &nb_profile_location(profile, nb_profile_node(profile, stack)->item)->function;
        const char *name = nb_string_table_at(profile->string_table, function->name);
        if (function->kind == NB_FUNCTION_GROUP &&
            (strstr(name, "probe:") || strstr(name, "tracepoint:")))
            return name;
    }
    return nb_type_name(profile->type);
}

static struct nb_call_tree_name key_of(enum nb_grouping by, const struct nb_profile *profile,
                                       const struct nb_sample *sample, const struct nb_boot *boot,
                                       char key[NB_NAME_SIZE])
{
    char process[NB_NAME_SIZE];
    const struct nb_task *task = nb_profile_task(profile, sample->task);
    const uint32_t pid = by <= NB_BY_THREAD ? task->pid : 0;
    const char *name = by == NB_BY_PROCESS  ? process
                       : by == NB_BY_THREAD ? nb_profile_thread_name(profile, sample)
                       : by == NB_BY_SERVICE
                           ? nb_string_table_at(profile->string_table, sample->service)
                           : nb_ranking_event_of(profile, sample->stack);
    if (by == NB_BY_PROCESS)
        nb_task_name_process(task, &profile->string_table->strings, process);
    if (by == NB_BY_PROCESS && pid == 0)
        process[strlen(process) - strlen(" (0)")] = '\0';
    const int length = snprintf(key, NB_NAME_SIZE, "%08x%08x%08x%.400s",
                                pid ? nb_boot_hash(boot) : 0, pid, task->tid, name);
    if (task->tid != 0)
        snprintf(key + length, NB_NAME_SIZE - (size_t)length, " (%u)", task->tid);
    return (struct nb_call_tree_name){key, NB_FUNCTION_NATIVE, NB_FILE_NONE, 0};
}

static void on_samples(void *context, const struct nb_profile *profile,
                       const struct nb_segment_header *header)
{
    struct nb_ranking *ranking = context;
    const struct nb_sample *samples = profile->samples;
    const uint32_t weight = nb_type_has_times(profile->type) ? (uint32_t)header->period_ns : 1;
    ranking->unit = NB_MAX(ranking->unit, weight);
    if (ranking->by == NB_BY_FUNCTION) {
        nb_call_tree_add_profile(ranking->tree, profile, nb_profile_all(profile), NULL, weight);
        return;
    }
    for (struct nb_sample_range run = {0}; run.first + run.count < profile->count;) {
        char key[NB_NAME_SIZE];
        run = nb_profile_alike(profile, run.first + run.count);
        const struct nb_call_tree_name name =
            key_of(ranking->by, profile, &samples[run.first], &header->boot, key);
        nb_call_tree_add(ranking->tree, &name, 1, nb_profile_value(profile, run) * weight);
    }
}

struct nb_scan_visitor nb_ranking_visitor(struct nb_ranking *ranking)
{
    const enum nb_grouping by = ranking->by;
    const uint32_t attributes = by == NB_BY_PROCESS  ? PROCESS_ATTRIBUTES
                                : by == NB_BY_THREAD ? 1U << NB_PROCESS_ID | 1U << NB_THREAD_ID
                                                     : 0;
    return (struct nb_scan_visitor){on_samples, ranking, attributes,
                                    .skips_stacks = by <= NB_BY_SERVICE};
}

static int compare_rows(const void *left, const void *right, void *tree)
{
    return nb_call_tree_compare_names(tree, *(const uint32_t *)left, *(const uint32_t *)right);
}

uint32_t nb_ranking_sort(struct nb_ranking *ranking)
{
    struct nb_call_tree *tree = ranking->tree;
    uint32_t count = 0;
    for (uint32_t id = 0; id < tree->names.count; id++) {
        const bool is_group = nb_call_tree_name_of(tree, id).kind == NB_FUNCTION_GROUP;
        if (is_group ? tree->counts[id].self > 0 : tree->counts[id].total > 0)
            tree->name_scratch[count++] = id;
    }
    qsort_r(tree->name_scratch, count, sizeof(*tree->name_scratch), compare_rows, tree);
    return count;
}

static uint32_t field_of(const char *key, size_t index)
{
    char digits[DIGITS + 1] = "";
    memcpy(digits, key + index * DIGITS, DIGITS);
    return (uint32_t)strtoul(digits, NULL, 16);
}

struct nb_ranked_row nb_ranking_row(const struct nb_ranking *ranking, uint32_t rank)
{
    const uint32_t id = ranking->tree->name_scratch[rank];
    const struct nb_call_tree_name name = nb_call_tree_name_of(ranking->tree, id);
    const struct nb_call_tree_counts counts = ranking->tree->counts[id];
    if (ranking->by == NB_BY_FUNCTION || id == NB_CALL_TREE_DROPPED)
        return (struct nb_ranked_row){
            name.text, name.kind == NB_FUNCTION_KERNEL, 0, 0, counts.self, counts.total};
    return (struct nb_ranked_row){name.text + (size_t)PREFIX_LENGTH,
                                  false,
                                  field_of(name.text, 1),
                                  field_of(name.text, 2),
                                  counts.self,
                                  counts.total};
}

uint32_t nb_ranking_find(const struct nb_ranking *ranking, const struct nb_profile *profile,
                         const struct nb_sample *sample, const struct nb_boot *boot, uint32_t limit)
{
    char key[NB_NAME_SIZE];
    const uint32_t id =
        nb_call_tree_find_name(ranking->tree, key_of(ranking->by, profile, sample, boot, key));
    for (uint32_t rank = 0; rank < limit; rank++) {
        if (ranking->tree->name_scratch[rank] == id)
            return rank;
    }
    return NB_NONE;
}
