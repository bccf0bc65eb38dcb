/* The list of sinks, and what the main thread does with them: sizing, opening and closing. */
#include "report/sinks.h"

#include "base/text.h"

/* The order in which the sinks get each profile. The spool is first, so that a window is in the
 * store before any slower sink gets it. */
#define SINKS(SINK)                                                                                \
    SINK(nb_spool_sink)                                                                            \
    SINK(nb_file_sink)                                                                             \
    SINK(nb_recording_sink)                                                                        \
    SINK(nb_tui_sink)                                                                              \
    SINK(nb_web_sink)

#define DECLARE(name) extern const struct nb_sink_ops name;
#define LIST(name) &(name),
SINKS(DECLARE)
static const struct nb_sink_ops *const sink_list[] = {SINKS(LIST)};
_Static_assert(NB_COUNT(sink_list) <= NB_SINK_LIMIT, "each sink has a place");

void nb_sinks_size(const struct nb_report_config *config, struct nb_needs *needs)
{
    for (size_t i = 0; i < NB_COUNT(sink_list); i++) {
        needs->state_bytes += nb_round_up(sink_list[i]->state_size, NB_ARENA_ALIGN);
        sink_list[i]->size(config, needs);
    }
}

static void init_context(struct nb_sink_context *context, struct nb_sinks_setup *setup)
{
    const struct nb_report_config *config = context->config;
    const char *title = config->title ? config->title : context->resource.host_name;
    nb_resource_init(&context->resource, config);
    nb_text_clean(title, strlen(title), context->title, sizeof(context->title));
    nb_symbolizer_init(&context->symbolizer, &setup->for_names, setup->model, setup->sources,
                       &context->guard);
    context->symbolizer.debug_files.folders = config->debug_folders;
    context->symbolizer.scratch =
        setup->for_profile; /* a profile is built after its names are found */
    nb_profile_init(&context->profile, &setup->for_profile, setup->model->gauge.capacity,
                    &context->symbolizer.string_table);
}

bool nb_sinks_init(struct nb_sinks *sinks, struct nb_sinks_setup *setup, struct nb_error *error)
{
    struct nb_needs needs = {.page_size = 1};
    size_t first_shares[NB_COUNT(sink_list)];
    init_context(&sinks->context, setup);
    sinks->end = sinks->all + NB_COUNT(sink_list);
    sinks->heap = setup->heap;
    for (size_t i = 0; i < NB_COUNT(sink_list); i++) {
        const struct nb_sink_ops *ops = sink_list[i];
        first_shares[i] = needs.share_count;
        sinks->all[i] = (struct nb_sink){ops, nb_arena_take(&setup->for_state, ops->state_size),
                                         .is_on = ops->size(sinks->context.config, &needs)};
    }
    sinks->details = needs.details ? needs.details : NB_DETAIL_NAME;

    /* The spool is opened last, so that no store is made for a run that cannot start. */
    for (size_t i = NB_COUNT(sink_list); i-- > 0;) {
        struct nb_sink *sink = &sinks->all[i];
        sink->is_open = sink->is_on;
        sinks->primary = sink->is_on ? sink : sinks->primary;
        if (sink->is_on && sink->ops->open &&
            !sink->ops->open(sink->self, &sinks->context, setup->for_sinks + first_shares[i],
                             error))
            return false;
    }
    return true;
}

void nb_sinks_deinit(struct nb_sinks *sinks)
{
    for (struct nb_sink *sink = sinks->all; sink < sinks->all + NB_SINK_LIMIT; sink++) {
        if (sink->is_open && sink->ops->close)
            sink->ops->close(sink->self);
    }
}

bool nb_sinks_start(struct nb_sinks *sinks, int niceness)
{
    for (const struct nb_sink *sink = sinks->all; sink < sinks->end; sink++)
        nb_sinks_show_stats(sinks, sink);
    for (const struct nb_sink *sink = sinks->all; sink < sinks->end; sink++) {
        if (sink->is_on && sink->ops->start && !sink->ops->start(sink->self, niceness))
            return false;
    }
    return true;
}

void *nb_sinks_find(const struct nb_sinks *sinks, const struct nb_sink_ops *ops)
{
    const struct nb_sink *sink = sinks->all;
    while (sink->ops != ops)
        sink++;
    return sink->self;
}
