#include "incident/trigger.h"

#include "base/option_values.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define METRICS "cpu|rss|pressure.cpu|pressure.memory|pressure.io"
#define LONGEST_HOLD_MS (UINT64_C(24) * 3600 * 1000)

/* One process can use several CPUs, so its limit may be a whole number over 100. */
static bool parse_limit(char *text, struct nb_trigger *trigger, struct nb_error *error)
{
    uint64_t number;
    if (trigger->metric == NB_METRIC_RSS) {
        if (!nb_value_size(text, (uint64_t)UINT32_MAX * NB_KIB, &number, error))
            return false;
        trigger->limit = (double)number / NB_KIB;
        return true;
    }
    return nb_value_percent(text, trigger->metric == NB_METRIC_CPU ? 1e6 : 100, &trigger->limit,
                            error);
}

bool nb_trigger_parse(const char *text, struct nb_trigger *trigger, struct nb_error *error)
{
    char copy[sizeof(trigger->text)];
    uint64_t metric;
    if ((size_t)snprintf(copy, sizeof(copy), "%s", text) >= sizeof(copy))
        return NB_FAIL(error, "the condition is too long; keep it to %zu bytes", sizeof(copy) - 1);
    char *limit = nb_text_trim(copy);
    *trigger = (struct nb_trigger){0};
    nb_text_clean(limit, strlen(limit), trigger->text, sizeof(trigger->text));
    char *name = strsep(&limit, ">");
    if (!limit)
        return NB_FAIL(
            error,
            "'%s' has no >; write 'cpu > 90%% for 30s', 'rss > 100M' or 'pressure.io > 40%%'",
            trigger->text);
    if (!nb_value_choice(nb_text_trim(name), METRICS, &metric, error))
        return false;
    trigger->metric = metric;
    char *hold = strcasestr(limit, "for");
    if (hold)
        *hold = '\0';
    return parse_limit(nb_text_trim(limit), trigger, error) &&
           (!hold || nb_value_duration(nb_text_trim(hold + strlen("for")), 0, LONGEST_HOLD_MS,
                                       &trigger->hold_ms, error));
}

static struct nb_holder holder_for(const struct nb_trigger_state *state, uint32_t subject,
                                   uint64_t from_ns)
{
    for (size_t i = 0; i < NB_SUBJECT_LIMIT; i++) {
        if (state->holders[i].subject == subject)
            return state->holders[i];
    }
    return (struct nb_holder){from_ns, subject, false};
}

uint32_t nb_trigger_step(const struct nb_triggers *triggers, size_t index,
                         struct nb_trigger_state *state, const struct nb_subjects *subjects,
                         uint64_t from_ns, uint64_t now_ns)
{
    const struct nb_trigger_state old = *state;
    uint32_t first = 0;
    *state = (struct nb_trigger_state){.quiet_until_ns = old.quiet_until_ns};
    for (uint32_t i = 0; i < subjects->count; i++) {
        struct nb_holder *it = &state->holders[i];
        *it = holder_for(&old, subjects->of[i], from_ns);
        if (it->has_fired || now_ns < old.quiet_until_ns ||
            now_ns - it->since_ns < triggers->of[index].hold_ms * NB_NS_PER_MS)
            continue;
        it->has_fired = true;
        first = first ? first : it->subject;
        state->quiet_until_ns = now_ns + triggers->cooldown_ms * NB_NS_PER_MS;
    }
    return first;
}
