/* Everything about a job that can be settled, or refused, before anything is allocated. */
#pragma once

#include "dma/policy.h"
#include "engine_options.h"
#include "nvme/io.h"
#include "probe.h"
#include "target.h"

/* The first three are fio's directions. */
enum io_kind {
	KIND_READ = DDIR_READ,
	KIND_WRITE = DDIR_WRITE,
	KIND_TRIM = DDIR_TRIM,
	KIND_FLUSH,
	KIND_COMPARE,
	KIND_COUNT,
};

/* A lane is one job's way to one namespace. */
struct lane_plan {
	const struct probe *probe;
	const struct nvme_namespace *ns;
	struct nvme_format format;
	struct nvme_operation operations[KIND_COUNT]; /* unnamed where the job does no such I/O */
	struct nvme_queue_shape queue;
	uint32_t commands; /* this job's share of the queue's */
	bool splits;	   /* whether an I/O can take several commands */
};

struct job_plan {
	const struct engine_options *options;
	bool does[KIND_COUNT];
	uint64_t largest_transfer, largest_trim;
	uint32_t trim_ranges;
	bool replays, defers_doorbell;
	int ios_per_doorbell; /* at most */
	uint64_t timeout_ns;

	enum iommu_choice choice;
	struct dma_settings dma, metadata_dma;
	struct nvme_io_settings io;
	struct dma_pool_shape pool, metadata_pool; /* the second has no slots if it is not needed */

	struct lane_plan *lanes;
	unsigned int lane_count;
};

/* A replayed log adds to the plan once fio has `loaded` it. On failure there is nothing to free. */
int plan_job(struct thread_data *td, bool loaded, struct job_plan *plan, struct vn_error *error);
void plan_free(struct job_plan *plan);

/* The index of the lane that a file's name stands for, or -1. */
int plan_find_lane(const struct job_plan *plan, const char *file_name);

/* The steps of plan_job, in order. */
int plan_check_fio_features(struct thread_data *td, struct vn_error *error);
int plan_settings(struct thread_data *td, bool loaded, struct job_plan *plan,
		  struct vn_error *error);
int plan_pool(const struct thread_data *td, struct job_plan *plan, struct vn_error *error);
int plan_lane(const struct thread_data *td, const struct job_plan *plan, struct lane_plan *lane,
	      struct vn_error *error);
void plan_metadata_pool(struct job_plan *plan);
