/* What kinds of I/O a job does, how it maps them, and which options contradict each other. */
#include "plan.h"

#define LARGEST_TRANSFER (256 * MIB)
#define LONGEST_TIME_US (UINT64_C(24) * 3600 * 1000000)

static const struct dma_policy *const policies[] = {
	[MODE_STATIC] = &dma_static, [MODE_STRICT] = &dma_strict, [MODE_LAZY] = &dma_lazy,
	[MODE_BOUNCE] = &dma_bounce, [MODE_NONE] = &dma_none,
};

static void note_io(struct job_plan *plan, enum fio_ddir direction, uint64_t bytes)
{
	uint64_t *largest = direction == DDIR_TRIM ? &plan->largest_trim : &plan->largest_transfer;

	plan->does[direction] = true;
	*largest = larger(*largest, bytes);
}

static void note_replayed_io(struct thread_data *td, struct job_plan *plan)
{
	struct flist_head *entry;

	flist_for_each(entry, &td->io_log_list) {
		const struct io_piece *piece = flist_entry(entry, struct io_piece, list);

		if (ddir_rw(piece->ddir))
			note_io(plan, piece->ddir, piece->len);
	}
}

static void note_generated_io(const struct thread_data *td, struct job_plan *plan)
{
	const struct thread_options *o = &td->o;
	const bool used[DDIR_RWDIR_CNT] = { td_read(td), td_write(td), td_trim(td) };

	for (int direction = 0; direction < DDIR_RWDIR_CNT; direction++) {
		uint64_t bytes = o->max_bs[direction];

		if (!used[direction])
			continue;
		/* With this option the sizes are for sequential and random I/O, in any direction.
		 */
		if (o->bs_is_seq_rand)
			bytes = larger(o->max_bs[DDIR_READ], o->max_bs[DDIR_WRITE]);
		note_io(plan, direction, bytes);
		/* A write that follows a trim takes its size. */
		if (td_trimwrite(td))
			note_io(plan, DDIR_WRITE, bytes);
		if (o->verify != VERIFY_NONE)
			note_io(plan, DDIR_READ, bytes);
		if (o->trim_percentage)
			note_io(plan, DDIR_TRIM, bytes);
	}
}

static int parse_checks(const char *text, uint32_t *checks, struct vn_error *error)
{
	static const char separators[] = ",| ";
	static const struct {
		const char *name;
		uint32_t bit;
	} known[] = { { "GUARD", NVME_CHECK_GUARD },
		      { "REFTAG", NVME_CHECK_REFTAG },
		      { "APPTAG", NVME_CHECK_APPTAG } };

	for (const char *word = text; word && *(word += strspn(word, separators));) {
		size_t length = strcspn(word, separators), i = 0;

		while (i < COUNT_OF(known) && (length != strlen(known[i].name) ||
					       strncasecmp(word, known[i].name, length) != 0))
			i++;
		if (i == COUNT_OF(known))
			return vn_fail(
				error, EINVAL,
				"pi_chk=%.100s names an unknown check. Use GUARD,REFTAG,APPTAG.",
				text);
		*checks |= known[i].bit;
		word += length;
	}
	return 0;
}

static int check_contradictions(const struct thread_data *td, const struct job_plan *plan,
				struct vn_error *error)
{
	const struct engine_options *e = plan->options;
	bool none = e->iommu_mode == MODE_NONE, lazy = e->iommu_mode == MODE_LAZY;
	bool verifies = td->o.verify != VERIFY_NONE,
	     pattern = td->o.verify == VERIFY_PATTERN_NO_HDR;
	bool writes_no_data = plan->does[KIND_WRITE] && e->write_opcode != NVME_WRITE;
	const struct {
		bool broken;
		const char *text;
	} rules[] = {
		{ none && e->iommu_backend != IOMMU_CHOICE_AUTO,
		  "iommu_mode=none maps nothing, so it has no iommu_backend. Remove one of them." },
		{ none && e->dma_page_size == SMALL_PAGE,
		  "iommu_mode=none needs huge pages. Use dma_page_size=2m or 1g." },
		{ e->dma_aliases && e->iommu_mode != MODE_STATIC,
		  "dma_aliases needs iommu_mode=static. Remove one of them." },
		{ e->map_batch && !lazy && e->iommu_mode != MODE_STRICT,
		  "map_batch needs iommu_mode=strict or lazy. Remove one of them." },
		{ e->lazy_reuse && !lazy, "lazy_reuse needs iommu_mode=lazy. Remove one of them." },
		{ e->lazy_shared && !lazy,
		  "lazy_queue=shared needs iommu_mode=lazy. Remove one of them." },
		{ e->map_batch && e->dma_pool_random,
		  "map_batch needs adjacent buffers. Use dma_pool_order=sequential." },
		{ e->dma_pool_random && !e->dma_pool_size,
		  "dma_pool_order=random needs a pool to walk. Set dma_pool_size." },
		{ e->deac && e->write_opcode != NVME_WRITE_ZEROES,
		  "deac needs write_mode=zeroes. Remove one of them." },
		{ e->writefua && e->write_opcode == NVME_WRITE_UNCORRECTABLE,
		  "write_mode=uncor has no Force Unit Access. Remove writefua." },
		{ e->verify_opcode == NVME_COMPARE && verifies && !pattern,
		  "verify_mode=compare needs data that can be made again. Use verify=pattern." },
		{ writes_no_data && verifies && !(pattern && e->write_opcode == NVME_WRITE_ZEROES),
		  "this write_mode sends no data for verify to find. Remove verify, or use "
		  "write_mode=zeroes with verify=pattern and verify_pattern=0x00." },
		{ e->io_timeout_us > LONGEST_TIME_US || e->lazy_timeout_us > LONGEST_TIME_US,
		  "io_timeout and lazy_timeout have a limit of 24 hours. Lower it." },
	};

	for (size_t i = 0; i < COUNT_OF(rules); i++)
		if (rules[i].broken)
			return vn_fail(error, EINVAL, "%s", rules[i].text);
	return 0;
}

static struct dma_settings dma_settings_of(const struct engine_options *e)
{
	/* Linux's defaults, for its per-CPU flush queues and for its single one. */
	uint32_t batch = e->lazy_shared ? 32768 : 256;
	uint64_t timeout_ns = e->lazy_shared ? NS_PER_S : 10 * NS_PER_MS;

	return (struct dma_settings){
		.policy = e->dma_aliases ? &dma_aliased : policies[e->iommu_mode],
		.longest_run = 1,
		.aliases = e->dma_aliases,
		.lazy_batch = e->lazy_batch ? e->lazy_batch : batch,
		.lazy_timeout_ns = e->lazy_timeout_us ? e->lazy_timeout_us * NS_PER_US : timeout_ns,
		.lazy_shared = e->lazy_shared,
		.lazy_reuse = e->lazy_reuse,
	};
}

/*
 * Waiting for an empty poll alone lets a deep queue run dry, and job and device then take turns.
 * A shallow one has too little to batch for an earlier doorbell to pay.
 */
static int longest_deferral(unsigned int depth)
{
	return depth >= 16 ? (int)depth / 2 : INT_MAX;
}

int plan_settings(struct thread_data *td, bool loaded, struct job_plan *plan,
		  struct vn_error *error)
{
	const struct engine_options *e = plan->options;
	const struct thread_options *o = &td->o;

	plan->replays = o->read_iolog_file;
	if (!plan->replays)
		note_generated_io(td, plan);
	else if (loaded)
		note_replayed_io(td, plan);
	plan->does[KIND_READ] |= o->verify != VERIFY_NONE;
	plan->does[KIND_COMPARE] = e->verify_opcode == NVME_COMPARE && o->verify != VERIFY_NONE;
	plan->does[KIND_FLUSH] = true;
	plan->trim_ranges = job_trim_ranges(td);
	if (plan->largest_transfer > LARGEST_TRANSFER)
		return vn_fail(error, EINVAL,
			       "blocks of %s are above the engine's limit of %s. Lower bs.",
			       SIZE_TEXT(plan->largest_transfer), SIZE_TEXT(LARGEST_TRANSFER));

	/* fio waits for its I/O before it sleeps for rate or thinktime, but not for these. */
	plan->defers_doorbell =
		!e->sq_doorbell_at_commit && !plan->replays && !o->flow && !o->verify_async;
	plan->ios_per_doorbell = plan->defers_doorbell ? longest_deferral(o->iodepth) : 1;
	plan->timeout_ns = e->io_timeout_us * NS_PER_US;
	plan->choice = e->iommu_mode == MODE_NONE ? IOMMU_CHOICE_PHYSICAL : e->iommu_backend;
	plan->dma = dma_settings_of(e);
	plan->io = (struct nvme_io_settings){
		.protection = { .by_controller = e->pi_act,
				.application_tag = (uint16_t)e->apptag,
				.application_mask = (uint16_t)e->apptag_mask },
		.read_fua = e->readfua,
		/* That is what O_SYNC becomes in the kernel's driver. */
		.write_fua = e->writefua || o->sync_io,
		.deallocate_zeroes = e->deac,
		.sgl = e->enable_sgl,
		.scattered = e->dma_aliases,
	};
	if (parse_checks(e->pi_chk, &plan->io.protection.checks, error))
		return -1;
	return check_contradictions(td, plan, error);
}
