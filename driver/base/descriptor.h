/*
 * Descriptors that a forked child must not keep. fio forks for other engines' jobs and does
 * not exec, and a child that held a device open would keep it busy, or stop it on exit.
 */
#pragma once

/* Bracket the call that makes a descriptor; `fd` may be -1, and errno is kept. */
void descriptor_begin(void);
int descriptor_end(int fd);

#define UNSHARED_FD(call) (descriptor_begin(), descriptor_end(call))

int descriptor_open(const char *path, int flags);

/* Closes *fd unless it is -1, and sets it to -1. */
void descriptor_close(int *fd);

/* The id of another process that has `path` open, or 0 if none is visible. */
int descriptor_find_holder(const char *path);
