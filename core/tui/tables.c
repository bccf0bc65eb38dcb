#include "tui/tables.h"

#include "render/formats.h"

#include <stdio.h>
#include <stdlib.h>

#define LINE_SIZE NB_KIB

struct listing {
    struct nb_table_view *table;
    const struct nb_pane *pane;
};

static uint32_t name_of(const struct listing *listing, uint32_t row)
{
    return listing->table->is_of_processes ? nb_call_tree_node(listing->pane->tree, row)->name
                                           : row;
}

static struct nb_call_tree_counts counts_of(const struct listing *listing, uint32_t row)
{
    const struct nb_call_tree *tree = listing->pane->tree;
    return listing->table->is_of_processes
               ? (struct nb_call_tree_counts){0, nb_call_tree_node(tree, row)->total}
               : tree->counts[row];
}

static int by_counts(const void *left, const void *right, void *context)
{
    const struct listing *listing = context;
    const uint32_t rows[] = {*(const uint32_t *)left, *(const uint32_t *)right};
    struct nb_call_tree_counts a = counts_of(listing, rows[0]);
    struct nb_call_tree_counts b = counts_of(listing, rows[1]);
    int selves = NB_COMPARE(b.self, a.self);
    int totals = NB_COMPARE(b.total, a.total);
    int order = totals && (listing->table->is_by_total || !selves) ? totals : selves;
    return order ? order : NB_COMPARE(rows[0], rows[1]);
}

static void add_if_shown(const struct listing *listing, uint32_t row)
{
    const struct nb_pane *pane = listing->pane;
    struct nb_call_tree_name name = nb_call_tree_name_of(pane->tree, name_of(listing, row));
    if ((listing->table->is_of_processes || name.kind != NB_FUNCTION_GROUP) &&
        nb_pane_value(pane, counts_of(listing, row).total) > 0 &&
        (!pane->search[0] || nb_pane_matches(pane, name.text)))
        listing->table->rows[listing->table->count++] = row;
}

static void list_rows(struct nb_table_view *table, const struct nb_pane *pane)
{
    const struct nb_call_tree *tree = pane->tree;
    struct listing listing = {table, pane};
    uint32_t root =
        nb_call_tree_find_child(tree, NB_CALL_TREE_TOP, nb_call_tree_group(NB_LIVE_PROCESSES));
    table->count = 0;
    for (uint32_t id = 0; id < (table->is_of_processes ? tree->nodes.count : tree->names.count);
         id++) {
        if (!table->is_of_processes || nb_call_tree_node(tree, id)->parent == root)
            add_if_shown(&listing, id);
    }
    qsort_r(table->rows, table->count, sizeof(*table->rows), by_counts, &listing);
    table->cursor = NB_MIN(table->cursor, NB_MAX(table->count, 1) - 1);
}

/* Counts a process's threads. Returns the id of the busiest thread's name, or NB_NONE. */
static uint32_t threads_of(const struct nb_call_tree *tree, uint32_t process, uint32_t *count)
{
    const struct nb_call_tree_node *busiest = NULL;
    *count = 0;
    for (uint32_t id = process + 1; id < tree->nodes.count; id++) {
        const struct nb_call_tree_node *it = nb_call_tree_node(tree, id);
        *count += it->parent == process;
        if (it->parent == process && (!busiest || it->total > busiest->total))
            busiest = it;
    }
    return busiest ? busiest->name : NB_NONE;
}

/* ---- Rows ---- */

/* Returns printf's field width for an amount, given that µ takes two bytes. */
static int column_width(const char *amount)
{
    return 10 + (strstr(amount, "\u00b5") != NULL);
}

static void describe_function(const struct listing *listing, uint32_t row, char line[LINE_SIZE])
{
    const struct nb_pane *pane = listing->pane;
    struct nb_call_tree_counts counts = counts_of(listing, row);
    struct nb_call_tree_name name = nb_call_tree_name_of(pane->tree, row);
    char self[NB_AMOUNT_SIZE];
    char total[NB_AMOUNT_SIZE];
    nb_render_short_amount(pane->tree->type, nb_pane_value(pane, counts.self), self);
    nb_render_short_amount(pane->tree->type, nb_pane_value(pane, counts.total), total);
    snprintf(line, LINE_SIZE, "%6.1f%%%*s %6.1f%%%*s  %s%s", nb_pane_percent(pane, counts.self),
             column_width(self), self, nb_pane_percent(pane, counts.total), column_width(total),
             total, name.text, nb_render_suffix(name));
}

static void describe_process(const struct listing *listing, uint32_t row, char line[LINE_SIZE])
{
    const struct nb_pane *pane = listing->pane;
    const char *name = nb_call_tree_name_of(pane->tree, name_of(listing, row)).text;
    const char *pid = strrchr(name, '(');
    uint64_t total = counts_of(listing, row).total;
    uint32_t threads;
    uint32_t busiest = threads_of(pane->tree, row, &threads);
    char amount[NB_AMOUNT_SIZE];
    char others[32] = "";
    if (threads > 1)
        snprintf(others, sizeof(others), ", and %u more", threads - 1);
    nb_render_short_amount(pane->tree->type, nb_pane_value(pane, total), amount);
    snprintf(line, LINE_SIZE, "%6.1f%%%*s %8.*s  %-24.*s %.80s%s", nb_pane_percent(pane, total),
             column_width(amount), amount, pid ? (int)strlen(pid) - 2 : 0, pid ? pid + 1 : "",
             pid ? (int)(pid - name) : NB_NAME_SIZE, name,
             busiest == NB_NONE ? "" : nb_call_tree_name_of(pane->tree, busiest).text, others);
}

void nb_table_view_draw(struct nb_table_view *table, const struct nb_pane *pane)
{
    struct listing listing = {table, pane};
    const uint32_t rows = pane->rows - 1;
    char line[LINE_SIZE];
    list_rows(table, pane);
    if (table->cursor < table->top || table->cursor >= table->top + rows)
        table->top = table->cursor - NB_MIN(table->cursor, rows / 2);
    nb_screen_put(pane->screen, nb_pane_row(pane, 0), NB_STYLE_STRONG,
                  table->is_of_processes
                      ? "  share                pid  program                  threads"
                  : table->is_by_total ? "   self             TOTAL            function"
                                       : "   SELF             total            function");
    for (uint32_t at = table->top; at < NB_MIN(table->count, table->top + rows); at++) {
        (table->is_of_processes ? describe_process : describe_function)(&listing, table->rows[at],
                                                                        line);
        nb_screen_put(pane->screen, nb_pane_row(pane, 1 + at - table->top),
                      at == table->cursor ? NB_STYLE_CURSOR : NB_STYLE_PLAIN, line);
    }
}

void nb_table_view_press(struct nb_table_view *table, const struct nb_pane *pane, unsigned key)
{
    list_rows(table, pane);
    table->cursor = nb_pane_move(pane, table->cursor, table->count, key);
    table->is_by_total ^= key == 's';
}

bool nb_table_view_click(struct nb_table_view *table, const struct nb_pane *pane, unsigned key)
{
    const unsigned row = nb_click_row(key) - pane->top - 1; /* the heading is no row */
    list_rows(table, pane);
    const uint32_t before = table->cursor;
    if (row >= pane->rows - 1 || table->top + row >= table->count)
        return false;
    table->cursor = table->top + row;
    return table->cursor == before;
}

/* A process has a frame only if stacks are grouped by process, but its threads
 * always have frames. */
void nb_table_view_selected(struct nb_table_view *table, const struct nb_pane *pane,
                            uint32_t names[2])
{
    list_rows(table, pane);
    names[0] = names[1] = NB_NONE;
    if (table->count == 0)
        return;
    names[0] = name_of(&(struct listing){table, pane}, table->rows[table->cursor]);
    if (table->is_of_processes)
        names[1] = threads_of(pane->tree, table->rows[table->cursor], &(uint32_t){0});
}
