#include "base/descriptor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t fork_handlers = PTHREAD_ONCE_INIT;
static bool *ours;
static size_t capacity;

static void take_lock(void)
{
	pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
	pthread_mutex_unlock(&lock);
}

static void close_all_in_child(void)
{
	for (size_t fd = 0; fd < capacity; fd++) {
		if (ours[fd])
			close((int)fd);
		ours[fd] = false;
	}
	drop_lock();
}

static void install_fork_handlers(void)
{
	pthread_atfork(take_lock, drop_lock, close_all_in_child);
}

static bool remember(size_t fd)
{
	if (fd >= capacity) {
		size_t wanted = 2 * fd + 64;
		bool *grown = realloc(ours, wanted * sizeof(*ours));

		if (!grown)
			return false;
		memset(grown + capacity, 0, (wanted - capacity) * sizeof(*ours));
		ours = grown;
		capacity = wanted;
	}
	ours[fd] = true;
	return true;
}

void descriptor_begin(void)
{
	pthread_once(&fork_handlers, install_fork_handlers);
	take_lock();
}

int descriptor_end(int fd)
{
	int cause = errno;

	if (fd >= 0 && !remember((size_t)fd)) {
		close(fd);
		fd = -1;
		cause = ENOMEM;
	}
	drop_lock();
	errno = cause;
	return fd;
}

int descriptor_open(const char *path, int flags)
{
	return UNSHARED_FD(open(path, flags | O_CLOEXEC, 0600));
}

void descriptor_close(int *fd)
{
	if (*fd < 0)
		return;
	take_lock();
	ours[*fd] = false;
	close(*fd);
	drop_lock();
	*fd = -1;
}

static bool holds(int pid, const char *path)
{
	char name[32], target[PATH_MAX];
	const struct dirent *entry;
	bool found = false;

	snprintf(name, sizeof(name), "/proc/%d/fd", pid);
	DIR *fds = opendir(name);
	if (!fds)
		return false;
	while (!found && (entry = readdir(fds))) {
		ssize_t length = readlinkat(dirfd(fds), entry->d_name, target, sizeof(target));

		found = length == (ssize_t)strlen(path) && !memcmp(target, path, (size_t)length);
	}
	closedir(fds);
	return found;
}

int descriptor_find_holder(const char *path)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;
	int holder = 0;

	if (!processes)
		return 0;
	while (!holder && (entry = readdir(processes))) {
		int pid = (int)strtol(entry->d_name, NULL, 10);

		if (pid > 0 && pid != getpid() && holds(pid, path))
			holder = pid;
	}
	closedir(processes);
	return holder;
}
