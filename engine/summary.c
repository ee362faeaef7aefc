#include "summary.h"

#include <inttypes.h>

static struct io_report add_up(const struct job *job)
{
	struct io_report total = { 0 };

	for (unsigned int i = 0; i < job->plan.lane_count; i++) {
		const struct io_report *report = &job->reports[i];

		total.ios += report->ios;
		total.commands += report->commands;
		total.errors += report->errors;
		total.dma.maps += report->dma.maps;
		total.dma.unmaps += report->dma.unmaps;
	}
	return total;
}

/* Each back end once. A job's drives can differ in it. */
static void list_backends(const struct io_plan *plan, char *text, size_t size)
{
	for (unsigned int i = 0; i < plan->lane_count; i++) {
		const char *name = plan->lanes[i].probe->backend->name;
		size_t used = strlen(text);

		if (!strstr(text, name))
			snprintf(text + used, size - used, "%s%s", used ? "+" : "", name);
	}
}

void summary_print(const struct job *job)
{
	uint64_t page = job->plan.pool.memory.page_size;
	uint64_t unit = page >= GIB ? GIB : page >= MIB ? MIB : KIB;
	struct io_report total = add_up(job);
	char backends[64] = "";

	if (!(output_format & FIO_OUTPUT_NORMAL))
		return;
	list_backends(&job->plan, backends, sizeof(backends));
	log_info(ENGINE_NAME ": job %s: iommu_mode=%s, iommu_backend=%s, dma_page_size=%" PRIu64
			     "%s, ios=%" PRIu64 ", commands=%" PRIu64 ", errors=%" PRIu64
			     ", maps=%" PRIu64 ", unmaps=%" PRIu64 "\n",
		 job->td->o.name, job->plan.config.dma.policy->name, backends, page / unit,
		 unit == GIB ? "g" :
		 unit == MIB ? "m" :
			       "k",
		 total.ios, total.commands, total.errors, total.dma.maps, total.dma.unmaps);
}
