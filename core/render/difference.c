#include "render/difference.h"

#define ROWS 15
#define MIN_CHANGE 0.05 /* in percentage points; less would be printed as 0.0 */

/* In standard deviations. Chance passes this once in 370 times, so seldom in any row of a table. */
#define NOISE_LIMIT 3

/* A share of the samples has a binomial distribution, and an amount has Poisson's. */
bool nb_difference_is_noise(const struct nb_difference *difference, const double percents[2])
{
    if (difference->sample_size == 0)
        return false;
    const double wholes[] = {nb_difference_whole(difference, 0) / difference->sample_size,
                             nb_difference_whole(difference, 1) / difference->sample_size};
    const double before = percents[0] / 100;
    const double after = percents[1] / 100;
    const double pooled = (before * wholes[0] + after * wholes[1]) / (wholes[0] + wholes[1]);
    const double variance =
        pooled * (difference->scale > 0 ? 1 : 1 - pooled) * (1 / wholes[0] + 1 / wholes[1]);
    return (after - before) * (after - before) < NOISE_LIMIT * NOISE_LIMIT * variance;
}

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
            100.0 * (double)sides[side]->counts[id].self / nb_difference_whole(difference, side);
        change->total[side] =
            100.0 * (double)sides[side]->counts[id].total / nb_difference_whole(difference, side);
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

static bool is_noise(const struct nb_difference *difference, const struct nb_function_change *row)
{
    return nb_difference_is_noise(
        difference,
        self_gain(row) >= MIN_CHANGE || self_gain(row) <= -MIN_CHANGE ? row->self : row->total);
}

/* If any row's change is within noise, says so, and lists the rows whose change is not. */
static void put_noise(const struct nb_difference *difference, struct nb_writer *writer)
{
    struct nb_function_change rows[2 * ROWS + 1];
    size_t count = pick_rows(difference, 1, rows);
    size_t clear = 0;
    count += pick_rows(difference, -1, rows + count);
    for (size_t i = 0; i < count; i++) {
        if (!is_noise(difference, &rows[i]))
            rows[clear++] = rows[i];
    }
    if (clear == count)
        return;
    nb_writer_format(writer, "\n%s within sampling noise, for %.0f and %.0f samples",
                     clear == 0 ? "all of these changes are" : "these changes are",
                     (double)difference->before->samples / difference->sample_size,
                     (double)difference->after->samples / difference->sample_size);
    for (size_t i = 0; i < clear; i++) {
        nb_writer_text(writer, i ? ", " : ", except for: ");
        nb_writer_text(writer, rows[i].name.text);
        nb_writer_text(writer, nb_render_suffix(rows[i].name));
    }
    nb_writer_text(writer, "\n");
}

void nb_difference_table(const struct nb_difference *difference, struct nb_writer *writer)
{
    const double totals[] = {100, nb_difference_total(difference)};
    nb_writer_text(writer, difference->title);
    nb_writer_text(writer, "\n");
    if (difference->scale > 0)
        nb_writer_format(
            writer,
            "the total changed by %+.1f%%%s; each figure is a percentage of the old total\n",
            totals[1] - totals[0],
            nb_difference_is_noise(difference, totals) ? ", which is within sampling noise" : "");
    size_t grown = put_rows(difference, 1, writer);
    if (grown + put_rows(difference, -1, writer) == 0)
        nb_writer_format(writer, "\nno function's %s has changed\n",
                         difference->scale > 0 ? "amount" : "share");
    put_noise(difference, writer);
}
