/* nanobee id: prints the ids by which receivers and symbol servers know a file. */
#pragma once

#include "os/output_file.h"

/* Writes a line for each of the paths, which end in NULL. False if any could not be read. */
NB_MUST_CHECK bool nb_print_ids(char *const paths[], struct nb_writer *writer);
