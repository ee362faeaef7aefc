/* Finds a job's targets, and takes the job through the steps of planning. */
#include "plan.h"

#include <stdlib.h>

#define MOST_NAMES_TEXT (MOST_TARGETS * 64)

/* fio has split the names at every colon, so put them together again. */
static int parse_file_list(struct thread_data *td, struct target_list *list, struct vn_error *error)
{
	char text[MOST_NAMES_TEXT] = "";

	for (unsigned int i = 0; i < td->files_index; i++) {
		size_t used = strlen(text);

		snprintf(text + used, sizeof(text) - used, "%s%s", i ? ":" : "",
			 td->files[i]->file_name);
	}
	return target_list_parse(list, text, error);
}

static int parse_own_lines(struct thread_data *td, struct target_list *list, struct vn_error *error)
{
	struct flist_head *entry;

	flist_for_each(entry, &td->opt_list) {
		const struct print_option *option = flist_entry(entry, struct print_option, list);

		if (!strcmp(option->name, "filename") && option->value &&
		    target_list_parse(list, option->value, error))
			return -1;
	}
	return 0;
}

/*
 * fio adds each filename= to those before it. Here a job's own lines replace the global one, so
 * that a job never writes to a drive that it does not name.
 */
static int named_targets(struct thread_data *td, bool loaded, struct target_list *list,
			 struct vn_error *error)
{
	struct target_list inherited = { .count = 0 };
	bool replays = td->o.read_iolog_file;

	if (replays && td->o.replay_redirect)
		return target_list_parse(list, td->o.replay_redirect, error);
	if (!td->o.filename && replays)
		return loaded ? parse_file_list(td, list, error) : 0;
	if (!td->o.filename)
		return vn_fail(error, EINVAL, "no target. Name one: filename=0000:01:00.0.");
	if (parse_own_lines(td, list, error))
		return -1;
	if (list->count)
		return 0;
	if (target_list_parse(list, td->o.filename, error))
		return -1;
	if (loaded || (!parse_file_list(td, &inherited, error) && inherited.count <= list->count))
		return 0;
	return vn_fail(error, EINVAL,
		       "several global filename= lines apply to it, and fio would use them all. "
		       "Give the job a filename= of its own.");
}

static int check_serial(const struct probe *probe, const char *expected, struct vn_error *error)
{
	const char *serial = probe->info.serial;

	for (const char *rest = expected; rest && *rest; rest += *rest == ',') {
		size_t length = strcspn(rest += strspn(rest, " "), ",");
		const char *word = rest;

		for (rest += length; length && word[length - 1] == ' ';)
			length--;
		if (length && length == strlen(serial) && !strncmp(word, serial, length))
			return 0;
	}
	if (!expected)
		return 0;
	return vn_fail(error, ENODEV,
		       "its serial number is \"%s\", not expect_serial=%.200s. PCI addresses can "
		       "move; find the drive with fio-vfio-nvme devices.",
		       serial, expected);
}

static struct vn_error list_active(const struct probe *probe)
{
	struct vn_error list = { .text = "none" };
	size_t used = 0;

	for (unsigned int i = 0; i < probe->namespace_count && i <= 16; i++)
		used += (size_t)snprintf(list.text + used, sizeof(list.text) - used,
					 i == 16 ? "%s..." : "%s%u", i ? ", " : "",
					 probe->namespaces[i].ns.id);
	return list;
}

/* `named` is the target's own namespace, or 0. */
static const struct probed_namespace *find_namespace(const struct job_plan *plan,
						     const struct probe *probe, uint32_t named)
{
	uint64_t nsid = named ? named : plan->options->nsid;

	for (unsigned int i = 0; i < probe->namespace_count; i++)
		if (!nsid || probe->namespaces[i].ns.id == nsid)
			return &probe->namespaces[i];
	return NULL;
}

static int choose_namespace(const struct job_plan *plan, uint32_t named, struct lane_plan *lane,
			    struct vn_error *error)
{
	const struct probe *probe = lane->probe;
	const struct probed_namespace *found = find_namespace(plan, probe, named);
	unsigned long long nsid = named ? named : plan->options->nsid;

	if (!found && !nsid)
		return vn_fail(error, ENXIO, "no namespace is active. Attach one with nvme-cli.");
	if (!found)
		return vn_fail(error, ENXIO, "namespace %llu is not active. Choose from: %.250s.",
			       nsid, list_active(probe).text);
	if (!nsid && probe->namespace_count > 1 &&
	    (plan->does[KIND_WRITE] || plan->does[KIND_TRIM]))
		return vn_fail(error, EINVAL,
			       "several namespaces are active (%.250s), and the job writes. "
			       "Name one with nsid= or filename=%s/NSID.",
			       list_active(probe).text, probe->facts.address.name);
	if (found->unusable.code) {
		*error = found->unusable;
		return -1;
	}
	lane->ns = &found->ns;
	return 0;
}

static int find_lane(const struct job_plan *plan, const struct target *target)
{
	for (unsigned int i = 0; i < plan->lane_count; i++) {
		const struct lane_plan *lane = &plan->lanes[i];
		const struct probed_namespace *found =
			find_namespace(plan, lane->probe, target->nsid);

		if (pci_address_equal(&lane->probe->facts.address, &target->address) && found &&
		    &found->ns == lane->ns)
			return (int)i;
	}
	return -1;
}

int plan_find_lane(const struct job_plan *plan, const char *file_name)
{
	struct target_list list = { .count = 0 };
	struct vn_error ignored;

	if (target_list_parse(&list, file_name, &ignored) || list.count != 1)
		return -1;
	return find_lane(plan, &list.targets[0]);
}

static int add_lane(const struct thread_data *td, struct job_plan *plan,
		    const struct target *target, struct vn_error *error)
{
	struct lane_plan lane = { .probe = probe_device(&target->address, plan->choice,
							plan->timeout_ns, error) };

	if (!lane.probe || check_serial(lane.probe, plan->options->expect_serial, error) ||
	    choose_namespace(plan, target->nsid, &lane, error) ||
	    plan_lane(td, plan, &lane, error)) {
		vn_error_name(error, target->address.name);
		return -1;
	}
	if (find_lane(plan, target) < 0)
		plan->lanes[plan->lane_count++] = lane;
	return 0;
}

static int plan_without_devices(struct thread_data *td, bool loaded, struct job_plan *plan,
				struct target_list *list, struct vn_error *error)
{
	if (plan_check_fio_features(td, error) || plan_settings(td, loaded, plan, error) ||
	    plan_pool(td, plan, error) || named_targets(td, loaded, list, error))
		return -1;
	plan->lanes = calloc(list->count + 1, sizeof(*plan->lanes));
	return plan->lanes ? 0 : vn_out_of_memory(error);
}

int plan_job(struct thread_data *td, bool loaded, struct job_plan *plan, struct vn_error *error)
{
	struct target_list list = { .count = 0 };
	char job[80];

	*plan = (struct job_plan){ .options = td->eo };
	if (plan_without_devices(td, loaded, plan, &list, error)) {
		snprintf(job, sizeof(job), "job %s", td->o.name);
		vn_error_name(error, job);
		return -1;
	}
	for (unsigned int i = 0; i < list.count; i++)
		if (add_lane(td, plan, &list.targets[i], error)) {
			plan_free(plan);
			return -1;
		}
	/* A job has one pool, so with several drives it goes near the first. */
	if (plan->lane_count && !fio_option_is_set(&td->o, numa_memnodes))
		plan->pool.memory.numa_node = plan->lanes[0].probe->facts.numa_node;
	plan_metadata_pool(plan);
	return 0;
}

void plan_free(struct job_plan *plan)
{
	free(plan->lanes);
	plan->lanes = NULL;
}
