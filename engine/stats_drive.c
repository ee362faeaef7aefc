#include "stats_drive.h"

#include "json.h"

#define ZERO_CELSIUS 273

static void put_quirks(FILE *line, uint32_t quirks)
{
	fputs(",\"quirks\":[", line);
	for (const char *comma = ""; quirks; quirks &= quirks - 1, comma = ",")
		fprintf(line, "%s\"%s\"", comma, nvme_quirk_name(quirks & -quirks));
	fputc(']', line);
}

static void put_node(FILE *line, const char *name, int node)
{
	json_put_number_if(line, node >= 0, name, (uint64_t)node);
}

static void put_celsius(FILE *line, const char *name, unsigned int kelvins)
{
	if (kelvins)
		fprintf(line, ",\"%s\":%d", name, (int)kelvins - ZERO_CELSIUS);
	else
		json_put_text(line, name, NULL);
}

static const char *write_cache_text(const struct nvme_controller_info *info, int enabled)
{
	if (!info->has_write_cache)
		return "none";
	return enabled == NVME_UNKNOWN ? NULL : enabled ? "on" : "off";
}

void stats_put_drive(FILE *line, const struct io_lane_plan *lane,
		     const struct io_drive_report *report)
{
	const struct nvme_controller_info *info = &lane->probe->info;
	const struct nvme_state *state = &report->state;

	json_put_text(line, "model", info->model);
	json_put_text(line, "firmware", info->firmware);
	json_put_number(line, "block_size", lane->ns->data_bytes);
	put_quirks(line, info->quirks);
	put_node(line, "device_numa_node", lane->probe->facts.numa_node);
	put_node(line, "queue_numa_node", lane->probe->numa_node);
	json_put_text(line, "write_cache", write_cache_text(info, state->write_cache));
	json_put_number_if(line, state->power_state != NVME_UNKNOWN, "power_state",
			   (uint64_t)state->power_state);
	json_put_number_if(line, state->apst != NVME_UNKNOWN, "apst", (uint64_t)state->apst);
	json_put_number(line, "host_memory_buffer", state->host_memory);
	json_put_number(line, "hmb_preferred_bytes", info->hmb_preferred_bytes);
	put_celsius(line, "temperature_celsius", report->start_kelvins);
	put_celsius(line, "end_temperature_celsius", report->end_kelvins);
	json_put_number(line, "since_reset_ns", report->since_reset_ns);
}
