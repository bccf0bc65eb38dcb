/* Answers the requests that come through the control socket, on the collector's thread. */
#pragma once

#include "agent/pipeline.h"
#include "agent/schedule.h"
#include "control/control_socket.h"

/* The first words of the requests. A mark's text follows its word after a space. */
#define NB_REQUEST_STATUS "status"
#define NB_REQUEST_STATS "stats"
#define NB_REQUEST_MARK "mark"
#define NB_REQUEST_RELOAD "reload"
#define NB_REQUEST_TARGET "target"

/* Whether a request could be taken now. If not, the reporter's `done_fd` tells when to ask again.
 */
bool nb_requests_can_be_taken(struct nb_pipeline *pipeline);

/* Takes one request, if there is one. The pipeline has just been stepped. */
void nb_requests_take(struct nb_control *control, struct nb_pipeline *pipeline,
                      struct nb_schedule *schedule, uint64_t now_ns);
