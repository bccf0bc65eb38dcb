/* The store's folder. Its segments are files named by number, from 1 up. Beside them, the store
 * has only a folder of incidents, whose files are numbered likewise. The path is borrowed, and the
 * caller closes the descriptor.
 *
 * A recording is one segment, with the number 1, in a file of any name. It is read like a folder.
 */
#pragma once

#include "base/error.h"

#define NB_INCIDENT_FOLDER "incidents"

struct nb_folder {
    const char *path;
    int fd;
    const char *ending; /* of its files' names; NULL for that of segments */
    bool is_recording;
};

#define NB_RECORDING_SEGMENT 1

struct nb_segment_name {
    char text[24];
};

struct nb_segment_name nb_segment_name(uint32_t number);
struct nb_segment_name nb_folder_name(const struct nb_folder *folder, uint32_t number);

/* Opens a folder or a recording. Sets errno on failure, to ENOTDIR for any other file. */
NB_MUST_CHECK bool nb_folder_open(struct nb_folder *folder, const char *path);

/* Fails if a segment has a newer format. */
NB_MUST_CHECK bool nb_folder_check(const struct nb_folder *folder, struct nb_error *error);

/* These return the nearest segment's number above or below `number`, or 0 if there is none. */
uint32_t nb_folder_after(const struct nb_folder *folder, uint32_t number);
uint32_t nb_folder_before(const struct nb_folder *folder, uint32_t number);

/* Opens a segment for reading. Returns -1 and sets errno on failure. */
int nb_folder_open_segment(const struct nb_folder *folder, uint32_t number);
