/* fio's zone hooks. It calls some of them from setup, before the job has its lanes. */
#include "nvme/zones.h"

#include "job.h"
#include "message.h"

struct zoned_target {
	struct thread_data *td;
	struct lane_plan lane;
	enum iommu_choice choice;
	uint64_t timeout_ns;
	struct device *device;
	struct vn_error error;
};

static int find_target(struct thread_data *td, const struct fio_file *file,
		       struct zoned_target *target)
{
	const struct job *job = td->io_ops_data;
	struct job_plan own = { 0 };
	const struct job_plan *plan = job ? &job->plan : &own;

	*target = (struct zoned_target){ .td = td };
	if (!job && plan_job(td, false, &own, &target->error))
		return -message_fail_job(td, &target->error);
	int index = plan_find_lane(plan, file->file_name);
	if (index >= 0) {
		target->lane = plan->lanes[index];
		target->choice = plan->choice;
		target->timeout_ns = plan->timeout_ns;
	}
	plan_free(&own);
	return index < 0 ? -1 : 0;
}

static int fail_job(struct zoned_target *target)
{
	vn_error_name(&target->error, target->lane.probe->facts.address.name);
	message_fail_job(target->td, &target->error);
	errno = target->error.code;
	return -target->error.code;
}

static int open_target(struct thread_data *td, const struct fio_file *file,
		       struct zoned_target *target)
{
	if (find_target(td, file, target))
		return -EINVAL;
	target->device = device_acquire(&target->lane.probe->facts.address, target->choice,
					target->timeout_ns, &target->error);
	return target->device ? 0 : fail_job(target);
}

/* Passes `result` on, unless it or the closing is a failure. */
static int close_target(struct zoned_target *target, int result)
{
	struct vn_error secondary;

	if (device_release(target->device, result < 0 ? &secondary : &target->error) || result < 0)
		return fail_job(target);
	return result;
}

int zones_get_model(struct thread_data *td, struct fio_file *file, enum zbd_zoned_model *model)
{
	struct zoned_target target;

	if (find_target(td, file, &target))
		return -EINVAL;
	*model = target.lane.ns->zone_blocks ? ZBD_HOST_MANAGED : ZBD_NONE;
	return 0;
}

int zones_most_open(struct thread_data *td, struct fio_file *file, unsigned int *count)
{
	struct zoned_target target;

	if (find_target(td, file, &target))
		return -EINVAL;
	*count = target.lane.ns->most_open_zones;
	return 0;
}

int zones_most_active(struct thread_data *td, struct fio_file *file, unsigned int *count)
{
	struct zoned_target target;

	if (find_target(td, file, &target))
		return -EINVAL;
	*count = target.lane.ns->most_active_zones;
	return 0;
}

static struct zbd_zone in_bytes(const struct lane_plan *lane, const struct nvme_zone *zone)
{
	uint64_t block = lane->format.block_bytes;
	/* fio numbers the states as NVMe does, and avoids a zone only if it is offline. */
	enum nvme_zone_state state =
		zone->state == NVME_ZONE_READ_ONLY ? NVME_ZONE_OFFLINE : zone->state;

	return (struct zbd_zone){ .start = zone->lba * block,
				  .wp = zone->write_pointer * block,
				  .len = lane->ns->zone_blocks * block,
				  .capacity = zone->capacity * block,
				  .type = ZBD_ZONE_TYPE_SWR,
				  .cond = (enum zbd_zone_cond)state };
}

int zones_report(struct thread_data *td, struct fio_file *file, uint64_t offset,
		 struct zbd_zone *zones, unsigned int count)
{
	struct nvme_zone found[NVME_ZONES_PER_REPORT];
	struct zoned_target target;
	unsigned int done = 0;
	int result = open_target(td, file, &target);

	if (result)
		return result;
	const struct nvme_namespace *ns = target.lane.ns;
	uint64_t lba = offset / target.lane.format.block_bytes;

	while (result >= 0 && done < count && lba < ns->blocks) {
		result =
			nvme_report_zones(target.device->controller, ns, lba, found, &target.error);
		for (int i = 0; i < result && done < count; i++) {
			zones[done++] = in_bytes(&target.lane, &found[i]);
			lba = found[i].lba + ns->zone_blocks;
		}
	}
	return close_target(&target, result < 0 ? result : (int)done);
}

static int manage(struct thread_data *td, const struct fio_file *file, uint64_t offset,
		  uint64_t bytes, enum nvme_zone_action action)
{
	struct zoned_target target;
	int result = open_target(td, file, &target);

	if (result)
		return result;
	const struct nvme_namespace *ns = target.lane.ns;
	uint64_t block = target.lane.format.block_bytes;

	for (uint64_t lba = offset / block; !result && lba < (offset + bytes) / block;
	     lba += ns->zone_blocks)
		result =
			nvme_manage_zone(target.device->controller, ns, lba, action, &target.error);
	return close_target(&target, result);
}

int zones_reset(struct thread_data *td, struct fio_file *file, uint64_t offset, uint64_t bytes)
{
	return manage(td, file, offset, bytes, NVME_ZONE_RESET);
}

int zones_finish(struct thread_data *td, struct fio_file *file, uint64_t offset, uint64_t bytes)
{
	return manage(td, file, offset, bytes, NVME_ZONE_FINISH);
}
