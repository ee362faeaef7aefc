/* One line for each job in fio's normal output, which otherwise does not say what ran. */
#pragma once

#include "job.h"

/* For a job whose session is closed. With only JSON or terse output it prints nothing. */
void summary_print(const struct job *job);
