/* Whether a job fits one namespace and its controller, and the queue that it needs there. */
#include <inttypes.h>

#include "plan.h"

#define LARGEST_METADATA (2 * MIB)
/* A submission ring of this many entries fills one physical page. */
#define MOST_PHYSICAL_ENTRIES 32768
/* Room in the ring makes the completion doorbell rare; more would only take IOTLB entries. */
#define ENTRIES_PER_COMMAND 4
#define FEWEST_ENTRIES 64

static int check_multiple(const struct lane_plan *lane, const char *option,
			  unsigned long long value, struct vn_error *error)
{
	if (!(value % lane->format.block_bytes))
		return 0;
	return vn_fail(error, EINVAL,
		       "%s=%llu does not fit namespace %u, whose blocks are %u bytes%s. "
		       "Use a multiple of that.",
		       option, value, lane->ns->id, lane->format.block_bytes,
		       lane->format.block_bytes > lane->ns->data_bytes ? " with their metadata" :
									 "");
}

static int check_block_sizes(const struct thread_options *o, int direction,
			     const struct lane_plan *lane, struct vn_error *error)
{
	for (unsigned int i = 0; i < o->bssplit_nr[direction]; i++)
		if (check_multiple(lane, "bssplit", o->bssplit[direction][i].bs, error))
			return -1;
	if (check_multiple(lane, "bs", o->min_bs[direction], error) ||
	    check_multiple(lane, "bs", o->max_bs[direction], error))
		return -1;
	return check_multiple(lane, "blockalign", o->ba[direction], error);
}

static int check_geometry(const struct thread_data *td, const struct lane_plan *lane,
			  struct vn_error *error)
{
	const struct thread_options *o = &td->o;
	const bool used[DDIR_RWDIR_CNT] = { td_read(td) || o->bs_is_seq_rand,
					    td_write(td) || o->bs_is_seq_rand, td_trim(td) };
	uint64_t capacity = lane->format.blocks * lane->format.block_bytes;
	unsigned long long start = o->start_offset + td->subjob_number * o->offset_increment;
	const struct {
		const char *option;
		unsigned long long value;
	} offsets[] = {
		{ "offset", o->start_offset },
		{ "offset_increment", o->offset_increment },
		{ "offset_align", o->start_offset_align },
		{ "the skip in rw", (unsigned long long)llabs(o->ddir_seq_add) },
		{ "zonesize", o->zone_size },
		{ "zonerange", o->zone_range },
		{ "zoneskip", o->zone_skip },
	};

	for (int direction = 0; direction < DDIR_RWDIR_CNT; direction++)
		if (used[direction] && check_block_sizes(o, direction, lane, error))
			return -1;
	for (size_t i = 0; i < COUNT_OF(offsets); i++)
		if (check_multiple(lane, offsets[i].option, offsets[i].value, error))
			return -1;
	if (start >= capacity)
		return vn_fail(error, EINVAL,
			       "offset %llu is beyond namespace %u, which has %" PRIu64
			       " bytes. Lower offset or offset_increment.",
			       start, lane->ns->id, capacity);
	return 0;
}

static int check_metadata(const struct job_plan *plan, const struct lane_plan *lane,
			  struct vn_error *error)
{
	const struct nvme_format *format = &lane->format;
	uint64_t bytes = plan->largest_transfer / format->block_bytes * format->metadata_bytes;

	if (bytes > LARGEST_METADATA)
		return vn_fail(error, EINVAL,
			       "an I/O would have %s of metadata, above the engine's limit of %s. "
			       "Lower bs.",
			       SIZE_TEXT(bytes), SIZE_TEXT(LARGEST_METADATA));
	if (bytes > plan->options->md_per_io_size)
		return vn_fail(error, EINVAL,
			       "namespace %u has %u bytes of separate metadata for each block. "
			       "Set md_per_io_size=%" PRIu64 ".",
			       lane->ns->id, format->metadata_bytes, bytes);
	return 0;
}

static int check_features(const struct thread_data *td, const struct job_plan *plan,
			  const struct lane_plan *lane, struct vn_error *error)
{
	const struct nvme_namespace *ns = lane->ns;
	const struct nvme_protection *protection = &plan->io.protection;
	bool tags_in_buffer = ns->protection_type && lane->format.block_bytes > ns->data_bytes;
	const struct {
		bool broken;
		const char *text;
	} rules[] = {
		{ plan->io.sgl && !lane->probe->info.sgl,
		  "is on a controller without SGLs. Remove enable_sgl." },
		{ ns->write_protected && (plan->does[KIND_WRITE] || plan->does[KIND_TRIM]),
		  "is write-protected. Run a job that only reads." },
		{ protection->checks && !ns->protection_type,
		  "has no protection information. Remove pi_chk." },
		{ protection->checks & NVME_CHECK_REFTAG && ns->protection_type == 3,
		  "has type 3 protection, with no reference tag to check. Remove REFTAG from pi_chk." },
		{ tags_in_buffer && td->o.verify != VERIFY_NONE,
		  "keeps protection information inside the buffer, where it would overwrite "
		  "verify's data. Remove verify, and use pi_chk=GUARD." },
		{ plan->does[KIND_COMPARE] && ns->protection_type && protection->by_controller,
		  "has protection information, which Compare cannot make. Set pi_act=0." },
		{ ns->zone_blocks && plan->does[KIND_WRITE] && td_random(td) &&
			  td->o.zone_mode != ZONE_MODE_ZBD,
		  "is zoned, and cannot be written at random. Set zonemode=zbd." },
		{ td->o.zone_mode == ZONE_MODE_ZBD && lane->format.block_bytes % 512,
		  "has extended blocks that are no multiple of 512 bytes, which zonemode=zbd "
		  "cannot handle. Choose a format with separate metadata." },
	};

	for (size_t i = 0; i < COUNT_OF(rules); i++)
		if (rules[i].broken)
			return vn_fail(error, EINVAL, "namespace %u %s", ns->id, rules[i].text);
	return 0;
}

static uint64_t largest_blocks(const struct job_plan *plan, const struct lane_plan *lane, int kind)
{
	if (kind == KIND_FLUSH)
		return 1;
	return divide_up(kind == KIND_TRIM ? plan->largest_trim : plan->largest_transfer,
			 lane->format.block_bytes);
}

static int plan_operations(const struct job_plan *plan, struct lane_plan *lane,
			   struct vn_error *error)
{
	const enum nvme_io_opcode opcodes[KIND_COUNT] = {
		[KIND_READ] = NVME_READ,
		[KIND_WRITE] = plan->options->write_opcode,
		[KIND_TRIM] = NVME_DATASET_MANAGEMENT,
		[KIND_FLUSH] = NVME_FLUSH,
		[KIND_COMPARE] = NVME_COMPARE,
	};

	for (int kind = 0; kind < KIND_COUNT; kind++)
		if (plan->does[kind] &&
		    nvme_operation_for(opcodes[kind], &lane->probe->info, lane->ns, &plan->io,
				       &lane->operations[kind], error))
			return -1;
	return 0;
}

/* Two kinds of I/O must go out as one command each. */
static int check_unsplit(const struct job_plan *plan, const struct lane_plan *lane,
			 struct vn_error *error)
{
	const struct nvme_controller_info *info = &lane->probe->info;
	uint64_t most_write = lane->operations[KIND_WRITE].most_blocks;
	uint64_t trim = largest_blocks(plan, lane, KIND_TRIM);
	uint64_t most_ranges = info->most_trim_ranges ? info->most_trim_ranges : NVME_MOST_RANGES;

	if (lane->ns->zone_blocks && plan->does[KIND_WRITE] &&
	    largest_blocks(plan, lane, KIND_WRITE) > most_write)
		return vn_fail(error, EINVAL,
			       "the parts of a split write could reach a zone out of order. "
			       "Lower bs to %" PRIu64 ".",
			       most_write * lane->format.block_bytes);
	if (!plan->does[KIND_TRIM] || plan->trim_ranges == 1)
		return 0;
	if (plan->trim_ranges > most_ranges || trim > lane->operations[KIND_TRIM].most_blocks ||
	    (info->most_trim_blocks && trim * plan->trim_ranges > info->most_trim_blocks))
		return vn_fail(error, EINVAL,
			       "a trim can have %" PRIu64 " ranges of %" PRIu64
			       " blocks on this controller, or less. Lower num_range or bs.",
			       most_ranges, lane->operations[KIND_TRIM].most_blocks);
	return 0;
}

/* Sets the list space, and returns the most commands that one I/O takes. */
static uint64_t measure_commands(const struct job_plan *plan, struct lane_plan *lane)
{
	uint64_t parts = 1;

	for (int kind = 0; kind < KIND_COUNT; kind++) {
		const struct nvme_operation *operation = &lane->operations[kind];
		uint64_t blocks = largest_blocks(plan, lane, kind);

		if (!plan->does[kind])
			continue;
		parts = larger(parts, divide_up(blocks, operation->most_blocks));
		lane->queue.list_bytes = (uint32_t)larger(
			lane->queue.list_bytes,
			nvme_io_list_bytes(&lane->format, operation, blocks, plan->trim_ranges));
	}
	return smaller(parts, NVME_MOST_COMMANDS);
}

static int plan_queue(const struct job_plan *plan, struct lane_plan *lane, struct vn_error *error)
{
	const struct engine_options *e = plan->options;
	uint64_t parts = measure_commands(plan, lane), depth = plan->pool.depth;
	uint64_t seats = e->jobs_per_queue, entries = e->queue_size;
	uint64_t most =
		smaller(lane->probe->info.most_entries,
			lane->probe->limits.translates ? UINT32_MAX : MOST_PHYSICAL_ENTRIES);

	if (entries > most)
		return vn_fail(error, EINVAL,
			       "queue_size=%" PRIu64 " is above the %" PRIu64
			       " entries that a queue can have here. Lower it.",
			       entries, most);
	if (entries && entries <= depth * seats)
		return vn_fail(
			error, EINVAL,
			"queue_size=%" PRIu64 " cannot hold %" PRIu64
			" commands; a ring keeps one entry free. Raise it, or lower iodepth.",
			entries, depth * seats);
	if (!entries)
		entries = smaller(
			larger(ENTRIES_PER_COMMAND * depth * seats * parts, FEWEST_ENTRIES), most);

	uint64_t room = smaller(entries - 1, NVME_MOST_COMMANDS);
	if (depth * seats > room)
		return vn_fail(error, EINVAL,
			       "a queue here holds at most %" PRIu64 " commands, not %" PRIu64
			       ". Lower iodepth%s.",
			       room, depth * seats, seats > 1 ? " or jobs_per_queue" : "");
	/* Parts that do not fit wait in the engine, as they would in the kernel's block layer. */
	lane->commands = (uint32_t)smaller(depth * parts, room / seats);
	lane->splits = parts > 1;
	lane->queue.entries = (uint32_t)entries;
	lane->queue.commands = (uint32_t)(lane->commands * seats);
	return 0;
}

int plan_lane(const struct thread_data *td, const struct job_plan *plan, struct lane_plan *lane,
	      struct vn_error *error)
{
	lane->format = nvme_format_of(lane->ns, &plan->io);
	/* A log's offsets and lengths are checked as each I/O is made. */
	if ((!plan->replays && check_geometry(td, lane, error)) ||
	    check_metadata(plan, lane, error) || check_features(td, plan, lane, error) ||
	    plan_operations(plan, lane, error) || check_unsplit(plan, lane, error))
		return -1;
	return plan_queue(plan, lane, error);
}
