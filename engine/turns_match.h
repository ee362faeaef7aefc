/* Who takes turns. All of it is laid out before any job runs, and lasts as long as the process. */
#pragma once

#include <stdatomic.h>

#include "base/error.h"
#include "turns_record.h"

/* One job that takes turns. */
struct player {
	struct ioengine_ops ops;
	uint64_t deadline_ns; /* on fio's clock, like every time here */
	struct thread_data *td;
	struct contestant *contestant;
	struct player *next; /* of the same contestant */
	bool playing;	     /* from its first I/O to its end */
	bool warms_up;	     /* this turn began inside ramp_time */
	struct turn_record *record;
};

/* The jobs of one name, which share their turns. */
struct contestant {
	struct match *match;
	struct player *players;
	uint64_t turn_ns;
	pthread_cond_t called;
	unsigned int playing;
	/* The current turn, or the last one. */
	uint64_t turns, cycle, start_ns, end_ns;
	unsigned int waking, running;
	atomic_bool started;
};

/* The contestants between two stonewalls. The lock also covers them and their players. */
struct match {
	pthread_mutex_t lock;
	bool begun;
	uint64_t cycle;
	unsigned short random[3];
	unsigned int count, called; /* contestants, and how many of them this cycle has reached */
	struct contestant *order[];
};

/* NULL for a job that takes no turns. */
struct player *turns_player(const struct thread_data *td);

/* Once, before any job runs: finds who takes turns with whom, and refuses what cannot work. */
int turns_plan(struct vn_error *error);
