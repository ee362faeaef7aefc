/* The option footprint_file: says what the jobs would take, without a device and without I/O. */
#pragma once

#include "base/error.h"

/* If a job sets the option, writes the file and ends the process. Otherwise, or on failure,
 * returns. */
int footprint_file_answer(struct vn_error *error);
