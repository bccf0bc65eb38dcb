/* The incidents of a store: a folder within the store's, with a file for each. This is for readers,
 * which take no lock. The caller owns the struct, and closes the folder's descriptor. */
#pragma once

#include "incident/incident.h"
#include "symdb/segment_reader.h"

struct nb_incident_files {
    struct nb_folder folder; /* nb_folder_after lists the ids */
    uint8_t bytes[NB_INCIDENT_SIZE_LIMIT];
    size_t size;
};

/* False if the store has no such folder. */
NB_MUST_CHECK bool nb_incident_files_open(struct nb_incident_files *files,
                                          const struct nb_folder *store);

/* The incident borrows `files->bytes`. Sets errno on failure: EBADMSG if the file is damaged. */
NB_MUST_CHECK bool nb_incident_files_read(struct nb_incident_files *files, uint32_t id,
                                          struct nb_incident *incident);

/* Dates the incident by the last setting of its boot's clock, as a query dates samples. `cache`
 * saves searching again for the same boot; start it zeroed. */
void nb_incident_correct_clock(struct nb_incident *incident, struct nb_reader *reader,
                               struct nb_boot *cache);
