#include "report/resource_attributes.h"

#include "base/log.h"
#include "base/text.h"
#include "os/file.h"
#include "unwind/arch.h"

#include <sys/utsname.h>

/* Adds a label, unless its value is empty or its key is there: a receiver refuses repeated keys. */
static void add(struct nb_resource *resource, const char *key, const char *value)
{
    if (value[0] && nb_label_find(resource->labels, resource->count, key) == resource->count)
        resource->labels[resource->count++] = (struct nb_label){key, value};
}

/* Stores the value of the first of `keys` that os-release has; or "". */
static void read_release(const char *const *keys, char *text, size_t capacity)
{
    struct nb_lines lines;
    for (text[0] = '\0'; *keys && !text[0]; keys++) {
        if (!nb_lines_open(&lines, "/etc/os-release") &&
            !nb_lines_open(&lines, "/usr/lib/os-release"))
            return;
        for (char *value; (value = nb_lines_next(&lines));) {
            if (strcmp(nb_text_trim(strsep(&value, "=")), *keys) != 0 || !value)
                continue;
            value = nb_text_trim(value);
            value += strspn(value, "\"'");
            nb_text_clean(value, strcspn(value, "\"'"), text, capacity);
        }
        nb_lines_close(&lines);
    }
}

static void add_host_id(struct nb_resource *resource)
{
    struct nb_lines lines;
    if (nb_lines_open(&lines, "/etc/machine-id") ||
        nb_lines_open(&lines, "/var/lib/dbus/machine-id")) {
        char *line = nb_lines_next(&lines);
        const char *id = line ? nb_text_trim(line) : "";
        if (strcmp(id, "uninitialized") != 0) /* as systemd leaves it during the first boot */
            nb_text_clean(id, strlen(id), resource->host_id, sizeof(resource->host_id));
        nb_lines_close(&lines);
    }
    add(resource, "host.id", resource->host_id);
    if (nb_label_find(resource->labels, resource->count, "host.id") == resource->count)
        nb_log("host.id is not sent, since /etc/machine-id holds none; give --label host.id=ID");
}

void nb_resource_init(struct nb_resource *resource, const struct nb_report_config *config)
{
    struct utsname system;
    uname(&system);
    nb_text_clean(system.nodename, strlen(system.nodename), resource->host_name,
                  sizeof(resource->host_name));
    read_release((const char *const[]){"IMAGE_VERSION", "VERSION_ID", "VERSION", NULL},
                 resource->version, sizeof(resource->version));
    read_release((const char *const[]){"BUILD_ID", NULL}, resource->build_id,
                 sizeof(resource->build_id));

    resource->count = config->label_count;
    memcpy(resource->labels, config->labels, sizeof(config->labels));
    add(resource, "host.name", resource->host_name);
    add(resource, "host.arch", NB_ARCH_NAME);
    add(resource, "os.version", resource->version);
    add(resource, "os.build_id", resource->build_id);
    if (config->export.sends_host_id)
        add_host_id(resource);
}
