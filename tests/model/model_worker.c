/*
 * With `threaded=1`, a thread of the model's own does the I/O commands, in random order and while
 * the driver goes on, as a drive does. The sanitizers then see the device's side of each race.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "model.h"

struct job {
	struct model *model;
	uint32_t queue, command[16];
};

static pthread_once_t started = PTHREAD_ONCE_INIT;
/* The thread holds it while it works, so a reset that takes it finds no command half done. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t more = PTHREAD_COND_INITIALIZER;
static struct job *jobs;
static size_t count, capacity;
static void (*execute)(struct model *model, uint32_t queue, const uint32_t *command);

static void *work(void *unused)
{
	unsigned int seed = 1;

	for (;;) {
		pthread_mutex_lock(&lock);
		while (!count)
			pthread_cond_wait(&more, &lock);
		size_t pick = (size_t)rand_r(&seed) % count;
		struct job job = jobs[pick];

		jobs[pick] = jobs[--count];
		if (model_settings.delay_us)
			usleep(model_settings.delay_us);
		execute(job.model, job.queue, job.command);
		pthread_mutex_unlock(&lock);
	}
	return unused;
}

static void start(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, work, NULL) || pthread_detach(thread))
		model_abort("cannot start a thread");
}

void model_defer(struct model *model, uint32_t queue, const uint32_t *command,
		 void (*run)(struct model *model, uint32_t queue, const uint32_t *command))
{
	pthread_once(&started, start);
	pthread_mutex_lock(&lock);
	if (count == capacity) {
		struct job *larger = realloc(jobs, (capacity += 1024) * sizeof(*jobs));

		if (!larger)
			model_abort("out of memory");
		jobs = larger;
	}
	execute = run;
	jobs[count] = (struct job){ .model = model, .queue = queue };
	memcpy(jobs[count++].command, command, sizeof(jobs->command));
	pthread_cond_signal(&more);
	pthread_mutex_unlock(&lock);
}

void model_cancel(const struct model *model)
{
	pthread_mutex_lock(&lock);
	for (size_t i = count; i--;)
		if (jobs[i].model == model)
			jobs[i] = jobs[--count];
	pthread_mutex_unlock(&lock);
}
