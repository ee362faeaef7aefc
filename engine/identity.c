#include "identity.h"

const struct ioengine_ops *engine_ops;

unsigned int next_stonewall(unsigned int first)
{
	unsigned int end = first + 1;

	while (end < thread_number && !tnumber_to_td(end)->o.stonewall)
		end++;
	return end;
}
