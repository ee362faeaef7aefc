#include "base/service.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/descriptor.h"
#include "base/units.h"

/* Serialises starting and stopping, so that `lock` is free for the thread meanwhile. */
static pthread_mutex_t lifetime = PTHREAD_MUTEX_INITIALIZER;
static pthread_t thread;
static cpu_set_t job_cpus;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct service_task *tasks;
static int wake_fd = -1, events_fd = -1;

static bool fired(int eventfd)
{
	eventfd_t count;

	return eventfd >= 0 && eventfd_read(eventfd, &count) == 0;
}

static uint64_t run_tasks(bool signalled)
{
	uint64_t earliest = SERVICE_NEVER;

	for (struct service_task *task = tasks; task; task = task->next) {
		if ((signalled && fired(task->eventfd)) || task->due_ns <= now_ns())
			task->due_ns = task->run(task);
		earliest = smaller(earliest, task->due_ns);
	}
	return earliest;
}

/* Returns whether a descriptor ended the wait. */
static bool wait_until(uint64_t due_ns)
{
	struct pollfd events = { .fd = events_fd, .events = POLLIN };
	uint64_t now = now_ns();
	uint64_t wait_ns = due_ns > now ? due_ns - now : 0;
	struct timespec wait = { (time_t)(wait_ns / NS_PER_S), (long)(wait_ns % NS_PER_S) };

	return ppoll(&events, 1, due_ns == SERVICE_NEVER ? NULL : &wait, NULL) > 0;
}

static void *serve(void *unused)
{
	bool signalled = true;

	prctl(PR_SET_NAME, "vfio-nvme");
	prctl(PR_SET_TIMERSLACK, 1UL);
	pthread_mutex_lock(&lock);
	while (tasks) {
		if (signalled)
			fired(wake_fd);
		uint64_t due_ns = run_tasks(signalled);

		pthread_mutex_unlock(&lock);
		signalled = wait_until(due_ns);
		pthread_mutex_lock(&lock);
	}
	pthread_mutex_unlock(&lock);
	return unused;
}

static void place_thread(void)
{
	cpu_set_t allowed, taken, spare;

	if (sched_getaffinity(getpid(), sizeof(allowed), &allowed))
		return;
	CPU_AND(&taken, &allowed, &job_cpus);
	CPU_XOR(&spare, &allowed, &taken);
	pthread_setaffinity_np(thread, sizeof(spare), CPU_COUNT(&spare) ? &spare : &allowed);
}

static int listen_to(int eventfd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return eventfd < 0 ? 0 : epoll_ctl(events_fd, EPOLL_CTL_ADD, eventfd, &event);
}

static int open_descriptors(void)
{
	events_fd = UNSHARED_FD(epoll_create1(EPOLL_CLOEXEC));
	wake_fd = UNSHARED_FD(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	return events_fd < 0 || wake_fd < 0 ? -1 : listen_to(wake_fd);
}

static void close_descriptors(void)
{
	descriptor_close(&events_fd);
	descriptor_close(&wake_fd);
}

static int start_thread(void)
{
	sigset_t all, before;

	/* The program's signal handlers are not for this thread. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	errno = pthread_create(&thread, NULL, serve, NULL);
	int result = errno ? -1 : 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (!result)
		place_thread();
	return result;
}

int service_add(struct service_task *task, struct vn_error *error)
{
	int result = 0;

	pthread_mutex_lock(&lifetime);
	pthread_mutex_lock(&lock);
	bool first = !tasks;
	if ((first && open_descriptors()) || listen_to(task->eventfd) ||
	    (first && start_thread())) {
		result = vn_fail(error, errno, "cannot start the service thread: %s.",
				 strerror(errno));
		if (first)
			close_descriptors();
	} else {
		task->next = tasks;
		tasks = task;
		eventfd_write(wake_fd, 1);
	}
	pthread_mutex_unlock(&lock);
	pthread_mutex_unlock(&lifetime);
	return result;
}

void service_run_soon(struct service_task *task)
{
	pthread_mutex_lock(&lock);
	task->due_ns = 0;
	pthread_mutex_unlock(&lock);
	eventfd_write(wake_fd, 1);
}

void service_remove(struct service_task *task)
{
	struct service_task **link = &tasks;

	pthread_mutex_lock(&lifetime);
	pthread_mutex_lock(&lock);
	while (*link != task)
		link = &(*link)->next;
	*link = task->next;
	if (task->eventfd >= 0)
		epoll_ctl(events_fd, EPOLL_CTL_DEL, task->eventfd, NULL);
	bool last = !tasks;
	pthread_mutex_unlock(&lock);
	if (last) {
		eventfd_write(wake_fd, 1);
		pthread_join(thread, NULL);
		close_descriptors();
		CPU_ZERO(&job_cpus);
	}
	pthread_mutex_unlock(&lifetime);
}

void service_avoid_my_cpus(void)
{
	cpu_set_t allowed, mine;

	if (sched_getaffinity(getpid(), sizeof(allowed), &allowed) ||
	    sched_getaffinity(0, sizeof(mine), &mine) || CPU_EQUAL(&allowed, &mine))
		return;
	pthread_mutex_lock(&lifetime);
	CPU_OR(&job_cpus, &job_cpus, &mine);
	if (tasks)
		place_thread();
	pthread_mutex_unlock(&lifetime);
}
