/* The model's settings, and the memory that it may reach without a command. */
#include "model.h"

#define PAGE UINT64_C(4096)
#define INVALID_FIELD 0x02
#define SEQUENCE_ERROR 0x0c
#define SET_FEATURES 0x09
#define SAVE (1U << 31)

static void check_mapped(const struct model *model, uint64_t iova, uint64_t bytes, const char *why)
{
	for (uint64_t offset = 0; offset < bytes; offset += PAGE)
		if (!model_translate(model, iova + offset, true))
			model_abort(why);
}

/* Returns the buffer's pages. Looks at `all` of them, or at the ends of each piece. */
static uint64_t walk_host_memory(const struct model *model, bool all)
{
	uint64_t pages = 0;

	for (uint64_t i = 0; i < model->hmb_pieces; i++) {
		uint32_t entry[4];

		model_copy_range(model, model->hmb_list + 16 * i, entry, sizeof(entry), false);
		uint64_t first = model_qword(entry, 0), bytes = entry[2] * PAGE;

		if (first % PAGE || !bytes)
			model_abort("a piece of the Host Memory Buffer is not of whole pages");
		check_mapped(model, first, all ? bytes : PAGE,
			     "the Host Memory Buffer is not mapped");
		check_mapped(model, first + bytes - PAGE, PAGE,
			     "the Host Memory Buffer is not mapped");
		pages += entry[2];
	}
	return pages;
}

void model_use_host_memory(const struct model *model)
{
	walk_host_memory(model, false);
}

void model_check_resident(const struct model *model)
{
	for (unsigned int queue = 0; queue <= MODEL_QUEUES; queue++) {
		check_mapped(model, model->sq[queue].iova, model->sq[queue].bytes,
			     "a ring is not mapped");
		check_mapped(model, model->cq[queue].iova, model->cq[queue].bytes,
			     "a ring is not mapped");
	}
	walk_host_memory(model, true);
}

static unsigned int set_host_memory(struct model *model, const uint32_t *command)
{
	bool on = command[11] & 1;

	if (!model_settings.hmb_pages)
		return INVALID_FIELD;
	if (on && model->hmb_pieces)
		return SEQUENCE_ERROR;
	model->hmb_list = model_qword(command, 13);
	model->hmb_pieces = on ? command[15] : 0;
	if (on && (model->hmb_list % 16 || walk_host_memory(model, true) != command[12]))
		model_abort("the Host Memory Buffer's pieces do not add up to its size");
	model_log(model, "hmb", on ? command[12] : 0);
	return 0;
}

/* The write cache and the power state outlast a reset here, as they may on a drive. */
unsigned int model_feature(struct model *model, const uint32_t *command, uint32_t *result)
{
	unsigned int id = command[10] & 0xff;
	unsigned int *value = id == 0x02 ? &model->power_state : &model->write_cache;
	bool sets = (command[0] & 0xff) == SET_FEATURES;

	if (sets && command[10] & SAVE)
		model_abort("a setting was saved");
	if (id == 0x0d && sets)
		return set_host_memory(model, command);
	if (id != 0x02 && id != 0x06) {
		*result = (model_settings.queues - 1) * 0x10001;
		return 0;
	}
	if (model_settings.no_features == 1 || (id == 0x06 && model_settings.no_cache))
		return INVALID_FIELD;
	if (sets && !model_settings.no_features) {
		*value = command[11];
		model_log(model, id == 0x02 ? "power_state" : "write_cache", *value);
	}
	*result = *value;
	return 0;
}
