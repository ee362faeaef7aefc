#include "identity.h"

const struct ioengine_ops *engine_ops;
