#include "incident/incident_files.h"

#include "os/file.h"
#include "symdb/segment_iterator.h"

#include <errno.h>
#include <fcntl.h>

bool nb_incident_files_open(struct nb_incident_files *files, const struct nb_folder *store)
{
    files->folder = (struct nb_folder){
        store->path,
        openat(store->fd, NB_INCIDENT_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC),
        .ending = ".incident"};
    return files->folder.fd >= 0;
}

bool nb_incident_files_read(struct nb_incident_files *files, uint32_t id,
                            struct nb_incident *incident)
{
    int fd = nb_folder_open_segment(&files->folder, id);
    if (fd < 0)
        return false;
    files->size = nb_file_read_at(fd, 0, files->bytes, sizeof(files->bytes));
    nb_close(&fd);
    errno = EBADMSG;
    const bool is_sound = nb_incident_parse(incident, files->bytes, files->size);
    incident->id = id;
    return is_sound;
}

void nb_incident_correct_clock(struct nb_incident *incident, struct nb_reader *reader,
                               struct nb_boot *cache)
{
    const uint64_t old_ms = nb_incident_wall_ms(incident);
    if (!nb_boot_equals(cache, &incident->boot) || incident->boot.is_dated > cache->is_dated) {
        *cache = incident->boot;
        nb_boot_find_end(reader, cache);
    }
    incident->boot = *cache;
    if (incident->state.last_ms < nb_incident_wall_ms(incident))
        incident->state.last_ms += nb_incident_wall_ms(incident) - old_ms;
}
