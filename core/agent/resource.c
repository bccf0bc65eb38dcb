#include "agent/resource.h"

#include "base/text.h"
#include "os/file.h"
#include "unwind/arch.h"

#include <sys/utsname.h>

/* A receiver refuses a key that repeats. */
static void add(struct nb_resource *resource, const char *key, const char *value)
{
    if (value[0] && nb_label_find(resource->labels, resource->count, key) == resource->count)
        resource->labels[resource->count++] = (struct nb_label){key, value};
}

/* The value of the first of `keys` that has one. */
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

void nb_resource_init(struct nb_resource *resource, const struct nb_config *config)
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
}
