/*
 * Preloaded into QEMU, this holds the vCPU while the devices work, for the instruction clock.
 *
 * A doorbell only wakes QEMU's main loop, through an eventfd, and the guest would run on and count
 * its own waiting. So a vCPU that has woken the main loop waits here until that is idle again. It
 * waits once it holds no mutex, since the main loop needs QEMU's big lock.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

/* The main loop can itself wait for the vCPU, as when the monitor stops the guest. */
#define PATIENCE_SECONDS 10

/* The C library's own function. Other libraries' constructors may call us before ours has run. */
#define REAL(name)                                      \
	({                                              \
		static __typeof__(name) *real;          \
		if (!real)                              \
			real = dlsym(RTLD_NEXT, #name); \
		real;                                   \
	})

static _Thread_local enum {
	UNKNOWN,
	MAIN_LOOP,
	VCPU,
	WORKER,
	OTHER
} role;
static _Thread_local int mutexes_held;
static _Thread_local bool woke_main_loop, counted_awake;

static atomic_bool vcpu_waits;
static sem_t all_idle;
/* Makes the main loop look again whether all is idle. */
static int change_event;

/* Work on the host's files, such as 9p's, goes to a pool of threads that sleep on a condition. */
static _Atomic(pthread_cond_t *) pool_condition;
static atomic_bool request_queued;
static atomic_int workers_awake;

__attribute__((constructor)) static void start(void)
{
	change_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	sem_init(&all_idle, 0, 0);
}

static void count_worker(bool awake)
{
	workers_awake += awake - counted_awake;
	counted_awake = awake;
}

static int my_role(void)
{
	char name[16] = "";

	if (role != UNKNOWN)
		return role;
	/* QEMU names its threads under -name debug-threads=on. */
	prctl(PR_GET_NAME, name);
	if (gettid() == getpid())
		role = MAIN_LOOP;
	else if (strstr(name, "/TCG"))
		role = VCPU;
	else
		role = strcmp(name, "worker") ? OTHER : WORKER;
	count_worker(role == WORKER);
	return role;
}

static void wait_for_main_loop(void)
{
	struct timespec deadline;

	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += PATIENCE_SECONDS;
	vcpu_waits = true;
	eventfd_write(change_event, 1);
	while (sem_clockwait(&all_idle, CLOCK_MONOTONIC, &deadline))
		/* Give up at the deadline, unless the main loop is just releasing us. */
		if (errno == ETIMEDOUT && atomic_exchange(&vcpu_waits, false))
			return;
}

/* The main loop is idle when it would sleep here with nothing ready. */
int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout, const sigset_t *mask)
{
	static const struct timespec at_once;

	if (my_role() != MAIN_LOOP || (timeout && !timeout->tv_sec && !timeout->tv_nsec))
		return REAL(ppoll)(fds, count, timeout, mask);

	struct pollfd all[count + 1];
	memcpy(all, fds, count * sizeof(*fds));
	all[count] = (struct pollfd){ .fd = change_event, .events = POLLIN };
	for (;;) {
		bool workers_busy = pool_condition && (request_queued || workers_awake);
		bool may_release = vcpu_waits && !workers_busy;
		int ready = REAL(ppoll)(all, count + 1, may_release ? &at_once : timeout, mask);
		bool changed = ready > 0 && all[count].revents;
		eventfd_t ignored;

		if (changed)
			eventfd_read(change_event, &ignored);
		if (ready != changed || (!may_release && !changed)) {
			memcpy(fds, all, count * sizeof(*fds));
			return ready - changed;
		}
		if (may_release && atomic_exchange(&vcpu_waits, false))
			sem_post(&all_idle);
	}
}

ssize_t write(int fd, const void *data, size_t length)
{
	if (length == sizeof(eventfd_t) && my_role() == VCPU)
		woke_main_loop = true;
	return REAL(write)(fd, data, length);
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	/* A new worker is first seen here. */
	my_role();
	mutexes_held++;
	return REAL(pthread_mutex_lock)(mutex);
}

int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
	int error = REAL(pthread_mutex_trylock)(mutex);

	mutexes_held += !error;
	return error;
}

int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	int error = REAL(pthread_mutex_unlock)(mutex);

	if (!--mutexes_held && woke_main_loop) {
		woke_main_loop = false;
		wait_for_main_loop();
	}
	return error;
}

int pthread_cond_signal(pthread_cond_t *condition)
{
	if (condition == pool_condition && my_role() == MAIN_LOOP)
		request_queued = true;
	return REAL(pthread_cond_signal)(condition);
}

/* A worker comes here when it has found the pool's queue empty, and ends if nothing wakes it. */
int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
			   const struct timespec *deadline)
{
	if (my_role() != WORKER)
		return REAL(pthread_cond_timedwait)(condition, mutex, deadline);
	pool_condition = condition;
	request_queued = false;
	count_worker(false);
	eventfd_write(change_event, 1);
	int error = REAL(pthread_cond_timedwait)(condition, mutex, deadline);
	count_worker(!error);
	return error;
}
