#include "stats.h"

#include <inttypes.h>
#include <sys/random.h>

#include "job.h"
#include "turns.h"

#define SCHEMA 1

static pthread_once_t run_id_chosen = PTHREAD_ONCE_INIT;
static char run_id[17];

static void choose_run_id(void)
{
	uint64_t value;

	if (getrandom(&value, sizeof(value), GRND_NONBLOCK) != sizeof(value))
		value = clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40;
	snprintf(run_id, sizeof(run_id), "%016" PRIx64, value);
}

/* The length of the UTF-8 sequence that starts here, or 0 if it is not a valid one. */
static size_t utf8_length(const unsigned char *text)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
	uint32_t code = text[0] & (0xffU >> (length + 1));

	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (text[i] & 0x3fU);
	}
	bool surrogate = code >= 0xd800 && code < 0xe000;
	return text[0] >= 0xc0 && text[0] < 0xf8 && code >= least[length] && code <= 0x10ffff &&
			       !surrogate ?
		       length :
		       0;
}

static void put_text(FILE *line, const char *name, const char *text)
{
	if (!text) {
		fprintf(line, ",\"%s\":null", name);
		return;
	}
	fprintf(line, ",\"%s\":\"", name);
	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		size_t length =
			*at < 0x80 ? *at >= ' ' && *at != '"' && *at != '\\' : utf8_length(at);

		/* A byte that is not UTF-8 is taken as Latin-1. */
		if (length)
			at += fwrite(at, 1, length, line) ? length : 1;
		else
			fprintf(line, "\\u%04x", *at++);
	}
	fputc('"', line);
}

static void put_number(FILE *line, const char *name, uint64_t value)
{
	fprintf(line, ",\"%s\":%" PRIu64, name, value);
}

static void put_number_if(FILE *line, bool known, const char *name, uint64_t value)
{
	if (known)
		put_number(line, name, value);
	else
		put_text(line, name, NULL);
}

static void put_identity(FILE *line, const struct lane *lane)
{
	const struct thread_data *td = lane->job->td;

	fprintf(line, "{\"schema\":%d", SCHEMA);
	put_text(line, "run_id", run_id);
	put_text(line, "job", td->o.name);
	put_number(line, "job_index", td->thread_number - 1);
	put_text(line, "device", lane->plan.probe->facts.address.name);
	put_text(line, "serial", lane->plan.probe->info.serial);
	put_number(line, "nsid", lane->plan.ns->id);
}

static void put_settings(FILE *line, const struct lane *lane)
{
	static const char *const domains[] = { [PCI_DOMAIN_OFF] = "off",
					       [PCI_DOMAIN_PASSTHROUGH] = "passthrough",
					       [PCI_DOMAIN_TRANSLATED] = "translated" };
	const struct job_plan *plan = &lane->job->plan;
	const struct dma_pool_shape *pool = &plan->pool;
	bool lazy = plan->dma.policy == &dma_lazy;

	put_text(line, "iommu_mode", plan->dma.policy->name);
	put_text(line, "iommu_backend", lane->plan.probe->backend->name);
	put_text(line, "iommu_domain", domains[lane->plan.probe->facts.domain]);
	put_number(line, "dma_page_size", pool->memory.page_size);
	put_number_if(line, lane->entry_size, "iommu_page_size", lane->entry_size);
	put_number(line, "dma_pool_size", pool->regions ? pool->slots * pool->stride : 0);
	put_number(line, "dma_pool_stride", pool->stride);
	put_text(line, "dma_pool_order", pool->random_order ? "random" : "sequential");
	put_number(line, "dma_aliases", plan->dma.aliases);
	put_number_if(line, pool->memory.numa_node >= 0, "numa_node",
		      (uint64_t)pool->memory.numa_node);
	put_number_if(line, lazy, "lazy_batch", plan->dma.lazy_batch);
	put_number_if(line, lazy, "lazy_timeout_ns", plan->dma.lazy_timeout_ns);
	put_text(line, "lazy_queue", !lazy ? NULL : plan->dma.lazy_shared ? "shared" : "job");
	put_number(line, "lazy_reuse", plan->dma.lazy_reuse);
	put_number(line, "map_batch", plan->options->map_batch);
	put_number(line, "queue_size", lane->plan.queue.entries);
	put_number(line, "jobs_per_queue", plan->options->jobs_per_queue);
	put_text(line, "sq_doorbell", plan->defers_doorbell ? "deferred" : "commit");
}

static void put_counters(FILE *line, const struct lane *lane)
{
	const struct lane_counters *counters = &lane->counters;

	put_number(line, "ios", counters->direct_ios + counters->other_ios);
	put_number(line, "flushes", counters->flushes);
	put_number(line, "commands", counters->direct_ios + counters->other_commands);
	put_number(line, "errors", counters->errors);
	put_number(line, "maps", counters->dma.maps);
	put_number(line, "unmaps", counters->dma.unmaps);
	put_number(line, "map_ns", counters->dma.map_ns);
	put_number(line, "unmap_ns", counters->dma.unmap_ns);
	put_number(line, "copy_ns", counters->dma.copy_ns);
	put_number(line, "max_stale_ns", counters->dma.max_stale_ns);
	put_number(line, "sq_doorbells", counters->sq_doorbells);
	put_number(line, "cq_doorbells", counters->cq_doorbells);
	put_text(line, "failure", lane->job->failure.code ? lane->job->failure.text : NULL);
	fputs("}\n", line);
}

/* With one write, so that jobs that end together do not mix their lines. */
static int append(const char *path, const char *text, size_t bytes, struct vn_error *error)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
	ssize_t written = fd < 0 ? -1 : bytes ? write(fd, text, bytes) : 0;
	int code = written < 0 ? errno : (size_t)written < bytes ? ENOSPC : 0;

	if (fd >= 0 && close(fd) && !code)
		code = errno;
	if (!code)
		return 0;
	return vn_fail(error, code, "cannot write stats_file %.300s: %s. Choose another path.",
		       path, strerror(code));
}

int stats_check_file(const char *path, struct vn_error *error)
{
	return path ? append(path, "", 0, error) : 0;
}

int stats_write(const struct job *job, struct vn_error *error)
{
	const char *path = job->plan.options->stats_file;
	char *text = NULL;
	size_t bytes = 0;

	if (!path)
		return 0;
	pthread_once(&run_id_chosen, choose_run_id);
	FILE *lines = open_memstream(&text, &bytes);
	if (!lines)
		return vn_out_of_memory(error);
	for (const struct lane *lane = job->lanes; lane < job->lanes_end; lane++) {
		put_identity(lines, lane);
		put_settings(lines, lane);
		turns_put_stats(lines, job->td);
		put_counters(lines, lane);
	}
	int result = fclose(lines) ? vn_out_of_memory(error) : append(path, text, bytes, error);
	free(text);
	return result;
}
