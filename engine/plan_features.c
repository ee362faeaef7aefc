#include "plan_features.h"

#include "engine_options.h"
#include "nvme/queue.h"

#define MAX_DEPTH (NVME_MAX_COMMANDS - 1)

int plan_check_fio_features(struct thread_data *td, struct vn_error *error)
{
	struct thread_options *o = &td->o;
	const struct {
		bool used;
		const char *option, *remedy;
	} features[] = {
		{ o->mem_type != MEM_MALLOC, "iomem",
		  "The engine allocates the buffers: use dma_page_size=4k, 2m or 1g." },
		{ o->directory, "directory", "Targets are PCI addresses; remove it." },
		{ o->opendir, "opendir", "Targets are PCI addresses; use filename." },
		{ o->file_append, "file_append", "A namespace cannot grow; use offset." },
		{ o->file_lock_mode != FILE_LOCK_NONE, "lockfile",
		  "Give the jobs separate ranges with offset_increment." },
		{ o->uid != -1U || o->gid != -1U, "uid or gid",
		  "Jobs are threads of one process; start fio as that user." },
		{ o->io_submit_mode == IO_MODE_OFFLOAD, "io_submit_mode=offload",
		  "A queue belongs to the job's own thread; remove it." },
		{ o->pre_read, "pre_read", "There is no page cache to fill; remove it." },
		{ o->read_iolog_chunked, "read_iolog_chunked",
		  "Buffers are sized from the whole log; remove it." },
		{ o->bs_unaligned, "bs_unaligned", "A drive takes whole blocks; remove it." },
		{ o->oatomic, "atomic", "Remove it." },
		{ o->write_hint > RWH_WRITE_LIFE_NONE, "write_hint", "Remove it." },
		{ o->ioprio || o->ioprio_class, "prio or prioclass",
		  "All queues have the same priority; remove it." },
		{ o->ioscheduler && strcmp(o->ioscheduler, "none") != 0, "ioscheduler",
		  "The kernel's block layer is not used; remove it." },
		{ job_uses_streams(td), "dataplacement=streams",
		  "Use dataplacement=fdp, or io_uring_cmd." },
		{ job_places_data(td) && o->read_iolog_file, "fdp with read_iolog",
		  "fio gives replayed writes no placement id; remove one of them." },
	};

	for (size_t i = 0; i < COUNT_OF(features); i++)
		if (features[i].used)
			return vn_fail(error, ENOTSUP, "the engine cannot honour %s. %s",
				       features[i].option, features[i].remedy);
	if (o->iodepth > MAX_DEPTH)
		return vn_fail(error, EINVAL,
			       "iodepth=%u is above the engine's limit of %u. Lower it.",
			       o->iodepth, MAX_DEPTH);
	return foreign_options_check(td, ((const struct engine_options *)td->eo)->foreign, error);
}
