/* Completion statuses, by name. */
#pragma once

#include <stdint.h>

const char *nvme_status_name(uint16_t status);

/* EILSEQ where the data is not what it should be, otherwise EIO. */
int nvme_status_errno(uint16_t status);
