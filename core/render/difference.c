#include "render/difference.h"

#define ROWS 15
#define MIN_CHANGE 0.05 /* in percentage points; less would be printed as 0.0 */

/* Computes a function's change. `number` runs through the names of `after`, and then through those
 * of `before`. Returns false for a name of `before` that `after` also has. */
static bool change_of(const struct nb_difference *difference, uint32_t number,
                      struct nb_function_change *change)
{
    const struct nb_call_tree *sides[] = {difference->before, difference->after};
    uint32_t in_after = difference->after->names.count;
    *change = (struct nb_function_change){
        .name = nb_call_tree_name_of(sides[number < in_after],
                                     number - (number < in_after ? 0 : in_after))};
    for (size_t side = 0; side < NB_COUNT(sides); side++) {
        uint32_t id = nb_call_tree_find_name(sides[side], change->name);
        if (id == NB_NONE)
            continue;
        if (side == 1 && number >= in_after)
            return false;
        change->self[side] =
            100.0 * (double)sides[side]->counts[id].self / (double)sides[side]->samples;
        change->total[side] =
            100.0 * (double)sides[side]->counts[id].total / (double)sides[side]->samples;
    }
    change->is_new_root =
        change->name.kind == NB_FUNCTION_GROUP && (change->total[0] == 0 || change->total[1] == 0);
    return true;
}

static uint32_t function_count(const struct nb_difference *difference)
{
    return difference->after->names.count + difference->before->names.count;
}

static double self_gain(const struct nb_function_change *change)
{
    return change->self[1] - change->self[0];
}

static double total_gain(const struct nb_function_change *change)
{
    return change->is_new_root ? self_gain(change) : change->total[1] - change->total[0];
}

/* `rounding` makes a function win over its callers, which gained just as much through it. */
double nb_difference_largest_gain(const struct nb_difference *difference,
                                  struct nb_function_change *change)
{
    const double rounding = 1e-9;
    double worst = 0;
    struct nb_function_change it;
    for (uint32_t number = 0; number < function_count(difference); number++) {
        double gain = change_of(difference, number, &it)
                          ? NB_MAX(self_gain(&it) - rounding, total_gain(&it) - 2 * rounding)
                          : 0;
        if (gain > worst) {
            worst = gain;
            *change = it;
        }
    }
    return worst;
}

/* ---- The table ---- */

/* Ranks functions whose self percentage moved above their callers. `sign` is 1 for what grew and -1
 * for what shrank. A rank of 0 means no row. */
static double rank_of(const struct nb_function_change *change, int sign)
{
    double own = sign * self_gain(change);
    double whole = sign * total_gain(change);
    return own >= MIN_CHANGE ? 100 + own : own > -MIN_CHANGE && whole >= MIN_CHANGE ? whole : 0;
}

static size_t pick_rows(const struct nb_difference *difference, int sign,
                        struct nb_function_change rows[ROWS + 1])
{
    size_t count = 0;
    struct nb_function_change it;
    for (uint32_t number = 0; number < function_count(difference); number++) {
        if (!change_of(difference, number, &it) || rank_of(&it, sign) == 0)
            continue;
        size_t at = count;
        for (; at > 0 && rank_of(&rows[at - 1], sign) < rank_of(&it, sign); at--)
            rows[at] = rows[at - 1];
        rows[at] = it;
        count += count < ROWS;
    }
    return count;
}

static size_t put_rows(const struct nb_difference *difference, int sign, struct nb_writer *writer)
{
    struct nb_function_change rows[ROWS + 1];
    size_t count = pick_rows(difference, sign, rows);
    if (count > 0)
        nb_writer_format(writer, "\n   self  before   after    total  before   after  %s\n",
                         sign > 0 ? "grew" : "shrank");
    for (const struct nb_function_change *it = rows; it < rows + count; it++) {
        nb_writer_format(writer, "%+7.1f %6.1f%% %6.1f%%  %+7.1f %6.1f%% %6.1f%%  ", self_gain(it),
                         it->self[0], it->self[1], it->total[1] - it->total[0], it->total[0],
                         it->total[1]);
        nb_writer_text(writer, it->name.text);
        nb_writer_format(writer, "%s\n", nb_render_suffix(it->name));
    }
    return count;
}

void nb_difference_table(const struct nb_difference *difference, struct nb_writer *writer)
{
    nb_writer_text(writer, difference->title);
    nb_writer_text(writer, "\n");
    size_t grown = put_rows(difference, 1, writer);
    if (grown + put_rows(difference, -1, writer) == 0)
        nb_writer_text(writer, "\nno function's share has changed\n");
}
