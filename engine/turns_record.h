/* A job's results for each turn, as differences in the statistics that fio keeps anyway. */
#pragma once

#include "fio_compat.h"

struct turn_record;

/* For free(). Returns NULL if there is no memory. */
struct turn_record *turn_record_create(void);

/* Takes what the job has done since the last call as one turn, and lists it if it `counts`. */
void turn_record_add(struct turn_record *record, const struct thread_data *td, uint64_t cycle,
		     uint64_t ns, bool counts);

/* Writes the stats fields `turn_stride` and `turns`, which are null without a record. */
void turn_record_put(FILE *line, const struct turn_record *record);
