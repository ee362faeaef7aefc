#include "message.h"

#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t exit_guard = PTHREAD_ONCE_INIT;

void message_print(const char *text)
{
	static struct vn_error last;

	pthread_mutex_lock(&lock);
	if (strcmp(text, last.text) != 0) {
		/* log_err would also write into the JSON of --output, but only it reaches a client.
		 */
		if (is_backend)
			log_err(ENGINE_NAME ": %s\n", text);
		else
			fprintf(stderr, ENGINE_NAME ": %s\n", text);
		vn_error_set(&last, 0, "%s", text);
	}
	pthread_mutex_unlock(&lock);
}

/* fio's exit status counts the failed jobs, so 256 of them would look like success. */
static void keep_failure_visible(int status, void *unused)
{
	(void)unused;
	if (status && !(status & 0xff)) {
		fflush(NULL);
		_exit(1);
	}
}

static void add_exit_handler(void)
{
	on_exit(keep_failure_visible, NULL);
}

void message_guard_exit_status(void)
{
	pthread_once(&exit_guard, add_exit_handler);
}

int message_fail_job(struct thread_data *td, const struct vn_error *error)
{
	message_print(error->text);
	td_verror(td, error->code, ENGINE_NAME);
	return 1;
}
