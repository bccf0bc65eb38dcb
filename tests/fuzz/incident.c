/* An incident's file, a trigger's condition, and a record of the kernel's log. */
#include "base/text.h"
#include "fuzz.h"
#include "incident/describe.h"
#include "incident/trigger.h"
#include "otlp/logs.h"
#include "process/death_reports.h"

static bool discard(void *context, const void *bytes, size_t size)
{
    (void)context;
    return bytes || size == 0;
}

/* The input is the body. It gets a first line, a state and checksums, or few inputs would pass. */
static void read_as_incident(const uint8_t *data, size_t size)
{
    static uint8_t bytes[NB_INCIDENT_SIZE_LIMIT];
    char text[NB_SUMMARY_SIZE];
    struct nb_incident incident;
    struct nb_writer file = nb_writer_over(bytes, sizeof(bytes));
    nb_writer_text(&file, NB_INCIDENT_FIRST_LINE);
    nb_incident_put_state((struct nb_incident_state){size, size % 3, true}, &file);
    nb_writer_put(&file, data, NB_MIN(size, sizeof(bytes) - 64));
    nb_incident_end(&file);
    if (!nb_incident_parse(&incident, data, size) &&
        !nb_incident_parse(&incident, bytes, file.size))
        return;
    assert(strlen(nb_incident_summary(&incident, NB_NO_NAMER, text)) < sizeof(text));
    struct nb_writer out = nb_writer_to(discard, NULL, text, sizeof(text));
    nb_incident_write_text(&incident, NB_NO_NAMER, &out);
    nb_incident_write_json(&incident, NB_NO_NAMER, &out);
    nb_otlp_encode_log(&(struct nb_otlp_log){.incident = &incident}, &out);
    assert(!out.failed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char text[512] = "";
    struct nb_trigger trigger;
    struct nb_death_report report;
    read_as_incident(data, size);
    memcpy(text, data, NB_MIN(size, sizeof(text) - 1));
    assert(!nb_trigger_parse(text, &trigger, &(struct nb_error){0}) ||
           (trigger.limit >= 0 && nb_text_is_clean(trigger.text)));
    assert(!nb_kernel_log_parse(text, &report) || nb_text_is_clean(report.name));
    return 0;
}
