/* What happens to a request's buffers before its commands go out, and after they are back. */
#pragma once

#include "io/session.h"

/* Makes protection information, and maps. If that fails, it stops the session. */
void prepare_buffers(struct io_request *const *requests, unsigned int count);

/* Releases a completed request's buffers, and finishes every request that this frees. */
void release_buffers(struct io_request *request);
