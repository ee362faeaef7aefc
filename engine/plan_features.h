/* fio's own options that this engine cannot honour, and would otherwise ignore in silence. */
#pragma once

#include "base/error.h"
#include "fio_compat.h"

int plan_check_fio_features(struct thread_data *td, struct vn_error *error);
