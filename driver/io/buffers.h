/* What happens to a request's buffers before its commands go out, and after they are back. */
#pragma once

#include "io/session.h"

/* Makes protection information for a list of requests, and maps their buffers as one batch. */
int prepare_buffers(struct io_lane *lane, struct io_request *list, struct vn_error *error);

/* Releases a completed request's buffers, and finishes every request that this frees. */
void release_buffers(struct io_request *request);
