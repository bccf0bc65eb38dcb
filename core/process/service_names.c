#include "process/service_names.h"

#include "base/text.h"
#include "os/file.h"

#define CONTAINER_ID_SIZE 64 /* hex digits */
#define SHORT_ID_SIZE 12     /* hex digits, as `docker ps` shows */

static bool cut_ending(char *text, const char *ending)
{
    bool found = nb_text_ends_with(text, ending);
    if (found)
        text[strlen(text) - strlen(ending)] = '\0';
    return found;
}

static const char *unit_in(char *folder)
{
    return cut_ending(folder, ".service") || nb_text_ends_with(folder, ".scope") ? folder : NULL;
}

/* Docker, Podman, containerd and CRI-O end a folder's name in an id. LXC and nspawn use a name. */
static const char *container_in(char *folder, const char *parent, size_t digits)
{
    static const char *const prefixes[] = {"lxc.payload.", "systemd-nspawn@", "machine-"};
    bool is_unit = cut_ending(folder, ".scope") || cut_ending(folder, ".service");
    char *id = strrchr(folder, '-') ? strrchr(folder, '-') + 1 : folder;
    if (strspn(id, "0123456789abcdef") == CONTAINER_ID_SIZE && !strstr(folder, "conmon")) {
        id[digits] = '\0';
        return id;
    }
    for (size_t i = 0; i < (is_unit ? NB_COUNT(prefixes) : 1); i++) {
        if (strncmp(folder, prefixes[i], strlen(prefixes[i])) == 0)
            return folder + strlen(prefixes[i]);
    }
    return strcmp(parent, "lxc") == 0 ? folder : NULL;
}

const char *nb_service_in(char *path, enum nb_service_source source)
{
    const char *name = NULL;
    const char *parent = "";
    const size_t digits = source == NB_SERVICE_FROM_CONTAINER ? SHORT_ID_SIZE : CONTAINER_ID_SIZE;
    for (char *folder; (folder = strsep(&path, "/")); parent = folder) {
        const char *found =
            source == NB_SERVICE_FROM_UNIT ? unit_in(folder) : container_in(folder, parent, digits);
        name = found && *found ? found : name;
    }
    return name;
}

static bool read_name(struct nb_services *services, uint32_t pid, enum nb_service_source source,
                      uint16_t *id)
{
    struct nb_lines lines;
    if (!nb_lines_open(&lines, "/proc/%u/cgroup", pid))
        return false;
    char text[NB_SERVICE_NAME_SIZE] = "";
    bool any = false;
    for (char *line; !text[0] && (line = nb_lines_next(&lines)); any = true) {
        const char *name = nb_service_in(line + strcspn(line, "/"), source);
        if (name)
            nb_text_clean(name, strlen(name), text, sizeof(text));
    }
    nb_lines_close(&lines);
    if (any)
        *id = text[0] ? (uint16_t)nb_string_set_intern(&services->names, text) : NB_SERVICE_NONE;
    return any;
}

bool nb_services_read(struct nb_services *services, uint32_t pid, struct nb_groups *groups)
{
    return (services->source == NB_SERVICE_FROM_EXE || services->source == NB_SERVICE_FROM_SCRIPT ||
            read_name(services, pid, services->source, &groups->service)) &&
           (!services->reads_containers ||
            read_name(services, pid, NB_SERVICE_FROM_CONTAINER_ID, &groups->container));
}
