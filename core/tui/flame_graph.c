#include "tui/flame_graph.h"

#include "render/formats.h"

#include <stdio.h>

#define CONTEXT_ROWS 2 /* kept visible above and below the cursor */

/* A frame and its position. `before` counts the samples to its left. */
struct box {
    uint32_t id, depth;
    uint64_t before, total, self;
};

/* The frames that the stored paths lead to in the current call tree. */
struct scene {
    struct nb_flame *flame;
    const struct nb_pane *pane;
    struct box root, zoom, cursor;
};

static struct box box_of(const struct nb_call_tree_visit *node)
{
    return (struct box){node->id, (uint32_t)node->depth, node->before, node->total, node->self};
}

static bool contains(struct box outer, struct box inner)
{
    return inner.depth >= outer.depth && inner.before >= outer.before &&
           inner.before < outer.before + outer.total && inner.total > 0;
}

static uint32_t hash_of(struct nb_call_tree_name name)
{
    return nb_hash(name.text, strlen(name.text));
}

static struct nb_call_tree_name name_of(const struct nb_call_tree_visit *node)
{
    return node->path[node->depth - 1];
}

/* Moves `box` down to `node` if that is next on `path`. If the path's last frames have gone from
 * the call tree, `box` stays at the deepest frame that is left. */
static void follow_path(const struct nb_frame_path *path, struct box *box,
                        const struct nb_call_tree_visit *node)
{
    if (node->depth == box->depth + 1 && node->depth <= path->depth &&
        contains(*box, box_of(node)) && path->hashes[box->depth] == hash_of(name_of(node)))
        *box = box_of(node);
}

static void match_paths(void *context, const struct nb_call_tree_visit *node)
{
    struct scene *scene = context;
    if (node->depth == 1 && strcmp(name_of(node).text, NB_LIVE_STACKS) == 0)
        scene->root = scene->zoom = scene->cursor = box_of(node);
    follow_path(&scene->flame->zoom, &scene->zoom, node);
    follow_path(&scene->flame->cursor, &scene->cursor, node);
}

static struct scene find_boxes(struct nb_flame *flame, const struct nb_pane *pane)
{
    struct scene scene = {flame, .pane = pane};
    nb_call_tree_walk(pane->tree, match_paths, &scene);
    return scene;
}

static unsigned column_of(const struct scene *scene, uint64_t position)
{
    struct box zoom = scene->zoom;
    uint64_t offset = NB_MIN(NB_MAX(position, zoom.before) - zoom.before, zoom.total);
    return (unsigned)((double)offset / (double)zoom.total * scene->pane->screen->columns + 0.5);
}

static unsigned width_of(const struct scene *scene, struct box box)
{
    return column_of(scene, box.before + box.total) - column_of(scene, box.before);
}

/* ---- Moving ---- */

/* A search for the frame with the highest score, which gets the cursor. 0 excludes a frame. */
struct best_frame {
    const struct scene *scene;
    uint64_t (*score)(const struct best_frame *choice, const struct nb_call_tree_visit *node);
    uint64_t argument;
    uint64_t best_score;
    struct box best_box;
};

static void score_frame(void *context, const struct nb_call_tree_visit *node)
{
    struct best_frame *choice = context;
    uint64_t score = contains(choice->scene->root, box_of(node)) ? choice->score(choice, node) : 0;
    if (score <= choice->best_score)
        return;
    struct nb_frame_path *cursor = &choice->scene->flame->cursor;
    choice->best_score = score;
    choice->best_box = box_of(node);
    for (cursor->depth = 0; cursor->depth < node->depth; cursor->depth++)
        cursor->hashes[cursor->depth] = hash_of(node->path[cursor->depth]);
}

static bool move_to_best(struct scene *scene,
                         uint64_t (*score)(const struct best_frame *,
                                           const struct nb_call_tree_visit *),
                         uint64_t argument)
{
    struct best_frame choice = {scene, score, .argument = argument};
    nb_call_tree_walk(scene->pane->tree, score_frame, &choice);
    scene->cursor = choice.best_score ? choice.best_box : scene->cursor;
    return choice.best_score > 0;
}

/* Returns a rank that grows with the frame's width, and that no other frame has. */
static uint64_t rank_of(struct box box)
{
    return NB_MIN(box.total, UINT64_MAX >> (NB_CALL_TREE_ID_BITS + 1)) << NB_CALL_TREE_ID_BITS |
           (NB_CALL_TREE_TOP - box.id);
}

static uint64_t score_callee(const struct best_frame *choice, const struct nb_call_tree_visit *node)
{
    const struct scene *scene = choice->scene;
    struct box box = box_of(node);
    bool is_callee = box.depth == scene->cursor.depth + 1 && contains(scene->cursor, box);
    return is_callee && width_of(scene, box) > 0 ? rank_of(box) : 0;
}

static uint64_t score_neighbour(const struct best_frame *choice,
                                const struct nb_call_tree_visit *node)
{
    const struct scene *scene = choice->scene;
    struct box box = box_of(node);
    if (box.depth != scene->cursor.depth || width_of(scene, box) == 0)
        return 0;
    if (choice->argument == NB_KEY_LEFT)
        return box.before < scene->cursor.before ? box.before + 1 : 0;
    return box.before > scene->cursor.before ? UINT64_MAX - box.before : 0;
}

/* Scores the search matches whose rank is below `argument`. */
static uint64_t score_match(const struct best_frame *choice, const struct nb_call_tree_visit *node)
{
    uint64_t rank = rank_of(box_of(node));
    return node->depth > 1 && rank < choice->argument &&
                   nb_pane_matches(choice->scene->pane, name_of(node).text)
               ? rank
               : 0;
}

static uint64_t score_name(const struct best_frame *choice, const struct nb_call_tree_visit *node)
{
    const struct nb_call_tree *tree = choice->scene->pane->tree;
    return nb_call_tree_node(tree, node->id)->name == choice->argument ? rank_of(box_of(node)) : 0;
}

/* Picks the frame that is drawn where the click `argument` was. */
static uint64_t score_clicked(const struct best_frame *choice,
                              const struct nb_call_tree_visit *node)
{
    const struct scene *scene = choice->scene;
    const struct box box = box_of(node);
    const unsigned row = nb_click_row((unsigned)choice->argument) - scene->pane->top;
    return row < scene->pane->rows - 1 && box.depth - 1 == scene->flame->top + row &&
           nb_click_column((unsigned)choice->argument) - column_of(scene, box.before) <
               width_of(scene, box);
}

static void zoom_to_cursor(struct scene *scene)
{
    struct nb_flame *flame = scene->flame;
    flame->cursor.depth = scene->cursor.depth;
    flame->zoom = flame->cursor;
    flame->top = scene->cursor.depth - NB_MIN(scene->cursor.depth, CONTEXT_ROWS + 1);
}

/* Moves to the widest match that ranks under `below`, wrapping around. Zooms if it is too thin. */
static void go_to_match(struct scene *scene, uint64_t below)
{
    if (!move_to_best(scene, score_match, below) && !move_to_best(scene, score_match, UINT64_MAX))
        return;
    if (!contains(scene->zoom, scene->cursor)) {
        scene->flame->zoom.depth = 0;
        scene->zoom = scene->root;
    }
    if (width_of(scene, scene->cursor) < 4)
        zoom_to_cursor(scene);
}

static void click(struct scene *scene, unsigned key)
{
    const uint32_t before = scene->cursor.id;
    if (!move_to_best(scene, score_clicked, key))
        return;
    if (scene->cursor.id == before)
        zoom_to_cursor(scene);
    scene->flame->zoom.depth = NB_MIN(scene->flame->zoom.depth, scene->cursor.depth);
}

void nb_flame_press(struct nb_flame *flame, const struct nb_pane *pane, unsigned key)
{
    struct scene scene = find_boxes(flame, pane);
    if (scene.root.total == 0)
        return;
    uint32_t depth = nb_pane_move(pane, scene.cursor.depth - 1, NB_FRAME_LIMIT, key) + 1;
    while (scene.cursor.depth < depth && move_to_best(&scene, score_callee, 0))
        continue;
    if (depth < scene.cursor.depth) {
        flame->cursor.depth = depth;
        flame->zoom.depth = NB_MIN(flame->zoom.depth, depth);
    }
    if (key == NB_KEY_LEFT || key == NB_KEY_RIGHT)
        move_to_best(&scene, score_neighbour, key);
    else if (key == NB_KEY_ENTER)
        zoom_to_cursor(&scene);
    else if (key == NB_KEY_ESCAPE)
        flame->zoom.depth = 0;
    else if (key == 'n')
        go_to_match(&scene, rank_of(scene.cursor));
    else if (key >= NB_KEY_CLICK)
        click(&scene, key);
}

bool nb_flame_zoom_to(struct nb_flame *flame, const struct nb_pane *pane, uint32_t name)
{
    struct scene scene = find_boxes(flame, pane);
    bool is_there = move_to_best(&scene, score_name, name);
    if (is_there)
        zoom_to_cursor(&scene);
    return is_there;
}

void nb_flame_find(struct nb_flame *flame, const struct nb_pane *pane)
{
    struct scene scene = find_boxes(flame, pane);
    go_to_match(&scene, UINT64_MAX);
}

/* ---- Drawing ---- */

struct drawing {
    struct scene scene;
    uint32_t deepest;
    uint64_t matched, matched_up_to;
};

/* Picks a frame's shade by its name, but never the shade of its left neighbour. */
static enum nb_style shade_of(const struct nb_screen *screen, struct nb_screen_span span,
                              struct nb_call_tree_name name)
{
    if (name.kind == NB_FUNCTION_GROUP || name.kind == NB_FUNCTION_MARK)
        return name.kind == NB_FUNCTION_GROUP ? NB_STYLE_GROUP : NB_STYLE_MARK;
    const enum nb_style first = name.kind == NB_FUNCTION_KERNEL   ? NB_STYLE_KERNEL
                                : name.kind == NB_FUNCTION_PYTHON ? NB_STYLE_PYTHON
                                                                  : NB_STYLE_USER;
    const uint32_t count =
        first == NB_STYLE_USER ? NB_STYLE_COUNT - first : NB_STYLE_USER - NB_STYLE_PYTHON;
    uint32_t shade = nb_hash_pick(hash_of(name), count);
    shade += first + shade == nb_screen_style_at(screen, span.row, span.column - 1);
    return first + shade % count;
}

static void draw_box(const struct scene *scene, struct box box, struct nb_call_tree_name name,
                     bool matches)
{
    const struct nb_pane *pane = scene->pane;
    struct nb_screen *screen = pane->screen;
    uint32_t row = box.depth - 1 - scene->flame->top;
    struct nb_screen_span span = {pane->top + row, column_of(scene, box.before),
                                  width_of(scene, box)};
    bool is_cursor = box.id == scene->cursor.id;
    if (is_cursor && span.width == 0)
        span = (struct nb_screen_span){span.row, NB_MIN(span.column, screen->columns - 1), 1};
    if (row >= pane->rows - 1 || span.width == 0)
        return;

    enum nb_style style = is_cursor                       ? NB_STYLE_CURSOR
                          : matches                       ? NB_STYLE_MATCH
                          : box.depth < scene->zoom.depth ? NB_STYLE_FAINT
                                                          : shade_of(screen, span, name);
    char label[NB_NAME_SIZE + 1];
    bool needs_edge = screen->palette != NB_PALETTE_256 ||
                      style == nb_screen_style_at(screen, span.row, span.column - 1);
    snprintf(label, sizeof(label), "%s%s", needs_edge ? "|" : "", span.width > 2 ? name.text : "");
    nb_screen_put(screen, span, style, label);
}

static void draw_frame(void *context, const struct nb_call_tree_visit *node)
{
    struct drawing *drawing = context;
    const struct scene *scene = &drawing->scene;
    struct box box = box_of(node);
    if (!contains(scene->root, box))
        return;
    bool matches = box.depth > 1 && nb_pane_matches(scene->pane, name_of(node).text);
    if (matches && box.before >= drawing->matched_up_to) {
        drawing->matched += box.total;
        drawing->matched_up_to = box.before + box.total;
    }
    if (width_of(scene, box) > 0)
        drawing->deepest = NB_MAX(drawing->deepest, box.depth);
    if (box.id != scene->cursor.id)
        draw_box(scene, box, name_of(node), matches);
}

static void draw_details(const struct drawing *drawing, struct nb_call_tree_name name)
{
    const struct scene *scene = &drawing->scene;
    const struct nb_pane *pane = scene->pane;
    char amount[NB_AMOUNT_SIZE];
    char notes[64] = "";
    char text[NB_NAME_SIZE + 2 * NB_AMOUNT_SIZE];
    uint32_t shown = scene->flame->top + pane->rows - 1;
    if (pane->search[0])
        snprintf(notes, sizeof(notes), " %.1f%% matched", nb_pane_percent(pane, drawing->matched));
    if (drawing->deepest > shown)
        snprintf(notes + strlen(notes), sizeof(notes) - strlen(notes), " (%u more below)",
                 drawing->deepest - shown);
    snprintf(text, sizeof(text), "%5.1f%% %5.1f%% self  %s  %s%s",
             nb_pane_percent(pane, scene->cursor.total), nb_pane_percent(pane, scene->cursor.self),
             nb_render_amount(pane->tree->type, nb_pane_value(pane, scene->cursor.total), amount),
             name.text, nb_render_suffix(name));

    struct nb_screen_span span = nb_pane_row(pane, pane->rows - 1);
    unsigned width = NB_MIN((unsigned)strlen(notes), span.width / 2);
    span.width -= width;
    nb_screen_put(pane->screen, span, NB_STYLE_STRONG, text);
    nb_screen_put(pane->screen, (struct nb_screen_span){span.row, span.width, width},
                  NB_STYLE_FAINT, notes);
}

/* Scrolls by half a screen at a time, since each scroll sends the whole graph again. */
static void scroll(struct nb_flame *flame, uint32_t row, uint32_t rows)
{
    uint32_t context = NB_MIN(CONTEXT_ROWS, rows / 4);
    if ((flame->top > 0 && row < flame->top + context) || row + context >= flame->top + rows)
        flame->top = row - NB_MIN(row, rows / 2);
}

void nb_flame_draw(struct nb_flame *flame, const struct nb_pane *pane)
{
    struct drawing drawing = {.scene = find_boxes(flame, pane)};
    const struct scene *scene = &drawing.scene;
    if (scene->root.total == 0) {
        nb_screen_put(pane->screen, nb_pane_row(pane, 1), NB_STYLE_FAINT, "  No samples yet.");
        return;
    }
    struct nb_call_tree_name name =
        nb_call_tree_name_of(pane->tree, nb_call_tree_node(pane->tree, scene->cursor.id)->name);
    scroll(flame, scene->cursor.depth - 1, pane->rows - 1);
    nb_call_tree_walk(pane->tree, draw_frame, &drawing);
    draw_box(scene, scene->cursor, name, false);
    draw_details(&drawing, name);
}
