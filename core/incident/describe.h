/* Writes an incident for people, and as JSON. */
#pragma once

#include "incident/incident.h"

/* Gives a frame a better name, if it can. */
struct nb_frame_namer {
    bool (*name)(void *context, struct nb_incident_frame frame,
                 char name[NB_NAME_SIZE]); /* or NULL */
    void *context;
};

#define NB_NO_NAMER ((struct nb_frame_namer){NULL, NULL})

/* Returns a name such as "SIGSEGV"; or "" for a signal that is no incident's. */
const char *nb_signal_name(uint32_t number);

/* Stores one line that says what happened, such as "modemd (412) died of SIGSEGV at 0x0, in parse".
 */
#define NB_SUMMARY_SIZE 1024
const char *nb_incident_summary(const struct nb_incident *incident, struct nb_frame_namer namer,
                                char text[NB_SUMMARY_SIZE]);

/* These write lines: of all that the incident holds; of only its stack, leaf first; and of only its
 * culprits. */
void nb_incident_write_text(const struct nb_incident *incident, struct nb_frame_namer namer,
                            struct nb_writer *writer);
void nb_incident_write_stack(const struct nb_incident *incident, struct nb_frame_namer namer,
                             const char *indent, struct nb_writer *writer);
void nb_incident_write_culprits(const struct nb_incident *incident, const char *indent,
                                struct nb_writer *writer);

void nb_incident_write_json(const struct nb_incident *incident, struct nb_frame_namer namer,
                            struct nb_writer *writer);
