#include "nvme/features.h"

#include "nvme/call.h"
#include "nvme/host_memory.h"

#define LOG_SMART 0x02
#define SMART_BYTES 512
#define SMART_TEMPERATURE 1

struct feature {
	uint32_t id, mask;
	const char *option;
};

static const struct feature power_management = { 0x02, 0x1f, "power_state" };
static const struct feature volatile_write_cache = { 0x06, 1, "write_cache" };
static const struct feature autonomous_transitions = { 0x0c, 1, NULL };

int nvme_check_settings(const struct nvme_controller_info *info,
			const struct nvme_settings *settings, struct vn_error *error)
{
	if (settings->write_cache == NVME_CACHE_ON && !info->has_write_cache)
		return vn_fail(error, ENOTSUP,
			       "the drive has no volatile write cache. Remove write_cache=on.");
	if (!settings->sets_power_state)
		return 0;
	if (settings->power_state >= info->power_states)
		return vn_fail(
			error, EINVAL,
			"the drive has no power state %u: its last is %u. Lower power_state.",
			settings->power_state, info->power_states - 1);
	if (info->non_operational_states >> settings->power_state & 1)
		return vn_fail(error, EINVAL,
			       "power state %u is non-operational, so the first I/O would end it. "
			       "Lower power_state.",
			       settings->power_state);
	return 0;
}

static int get(struct nvme_controller *controller, const struct feature *feature)
{
	struct nvme_call call = nvme_admin_call("Get Features", NVME_GET_FEATURES, feature->id, 0);
	uint8_t table[SMALL_PAGE];
	struct vn_error ignored;

	if (feature == &autonomous_transitions)
		call.data = table;
	return nvme_admin(controller, &call, &ignored) ? NVME_UNKNOWN :
							 (int)(call.result & feature->mask);
}

/* The Save bit stays clear, so nothing outlasts the drive's power. */
static int set(struct nvme_controller *controller, const struct feature *feature, int wanted,
	       int *current, struct vn_error *error)
{
	struct nvme_call call =
		nvme_admin_call("Set Features", NVME_SET_FEATURES, feature->id, (uint32_t)wanted);

	if (wanted == *current)
		return 0;
	if (*current == NVME_UNKNOWN && wanted != NVME_UNKNOWN)
		return vn_fail(error, ENOTSUP,
			       "the drive does not report its %s, so a change could be neither "
			       "checked nor undone. Remove that option.",
			       feature->option);
	if (nvme_admin(controller, &call, error)) {
		vn_error_name(error, feature->option);
		return -1;
	}
	*current = get(controller, feature);
	if (*current == wanted)
		return 0;
	return vn_fail(error, EIO,
		       "the drive accepted a change of its %s, but did not make it. "
		       "Remove that option.",
		       feature->option);
}

int nvme_read_state(struct nvme_controller *controller, struct vn_error *error)
{
	const struct nvme_controller_info *info = &controller->info;
	struct nvme_state *state = &controller->state;

	state->write_cache = info->has_write_cache ? get(controller, &volatile_write_cache) : 0;
	state->power_state = get(controller, &power_management);
	state->apst = info->has_apst ? get(controller, &autonomous_transitions) : 0;
	controller->state_after_reset = *state;
	return nvme_controller_failed(controller) ? nvme_controller_check(controller, error) : 0;
}

int nvme_apply_settings(struct nvme_controller *controller, const struct nvme_settings *settings,
			struct vn_error *error)
{
	struct nvme_state *state = &controller->state, wanted = controller->state_after_reset;

	if (settings->write_cache != NVME_CACHE_KEEP)
		wanted.write_cache = settings->write_cache == NVME_CACHE_ON;
	if (settings->sets_power_state)
		wanted.power_state = (int)settings->power_state;
	if (!settings->host_memory && nvme_take_host_memory(controller, error))
		return -1;
	if (set(controller, &volatile_write_cache, wanted.write_cache, &state->write_cache,
		error) ||
	    set(controller, &power_management, wanted.power_state, &state->power_state, error))
		return -1;
	if (settings->host_memory && controller->info.hmb_preferred_bytes && !state->host_memory)
		return nvme_give_host_memory(controller, error);
	return 0;
}

unsigned int nvme_read_temperature(struct nvme_controller *controller)
{
	struct nvme_call call = nvme_admin_call("Get Log Page", NVME_GET_LOG_PAGE,
						(SMART_BYTES / 4 - 1) << 16 | LOG_SMART, 0);
	uint8_t log[SMALL_PAGE];
	struct vn_error ignored;

	call.command.nsid = to_le32(UINT32_MAX);
	call.data = log;
	if (nvme_admin(controller, &call, &ignored))
		return 0;
	return (unsigned int)nvme_field(log, SMART_TEMPERATURE, 2);
}
