/* A task: the thread and the process that a sample was taken in. */
#pragma once

#include "base/base.h"

/* What may be known of a task. A set of attributes is a bit mask. The names must come first. */
enum nb_attribute {
    NB_SCRIPT_NAME, /* the script that an interpreter runs; OTLP has no key for this */
    NB_THREAD_NAME,
    NB_EXECUTABLE_NAME,
    NB_CONTAINER_ID,
    NB_PROCESS_ID,
    NB_THREAD_ID,
    NB_ATTRIBUTE_COUNT,
};

#define NB_TASK_NAME_COUNT NB_PROCESS_ID

/* This struct is used as a table's key. An attribute that is unknown or is not kept is 0. */
struct nb_task {
    uint16_t names[NB_TASK_NAME_COUNT]; /* ids of strings, by attribute */
    uint32_t pid, tid;
};

static inline uint32_t nb_task_attribute(const struct nb_task *task, enum nb_attribute attribute)
{
    return attribute == NB_PROCESS_ID  ? task->pid
           : attribute == NB_THREAD_ID ? task->tid
                                       : task->names[attribute];
}

static inline struct nb_task nb_task_keep(struct nb_task task, uint32_t attributes)
{
    for (size_t i = 0; i < NB_TASK_NAME_COUNT; i++)
        task.names[i] = attributes >> i & 1 ? task.names[i] : 0;
    task.pid = attributes >> NB_PROCESS_ID & 1 ? task.pid : 0;
    task.tid = attributes >> NB_THREAD_ID & 1 ? task.tid : 0;
    return task;
}
