/* What the model does for each command. */
#include <string.h>

#include "model.h"

#define PAGE UINT64_C(4096)
#define INVALID_OPCODE 0x01
#define INVALID_FIELD 0x02
#define OUT_OF_RANGE 0x80

static uint64_t qword(const uint32_t *command, unsigned int dword)
{
	return command[dword] | (uint64_t)command[dword + 1] << 32;
}

bool model_walk_prps(const struct prp_walk *walk, uint64_t prp1, uint64_t prp2, uint64_t bytes)
{
	uint64_t first = PAGE - prp1 % PAGE < bytes ? PAGE - prp1 % PAGE : bytes;

	if (prp1 % 4)
		return false;
	walk->piece(walk->context, prp1, first);
	bytes -= first;
	if (bytes && bytes <= PAGE) {
		walk->piece(walk->context, prp2, bytes);
		return !(prp2 % PAGE);
	}
	for (uint64_t list = prp2; bytes;) {
		const uint64_t *entry = list % 8 ? NULL : walk->list_at(walk->context, list);

		if (!entry || *entry % PAGE)
			return false;
		list += 8;
		if (!(list % PAGE) && bytes > PAGE) {
			list = *entry;
			continue;
		}
		uint64_t length = bytes < PAGE ? bytes : PAGE;
		walk->piece(walk->context, *entry, length);
		bytes -= length;
	}
	return true;
}

struct transfer {
	const struct model *model;
	uint8_t *data;
	bool device_writes;
};

static const void *list_at(void *context, uint64_t address)
{
	return model_translate(((struct transfer *)context)->model, address, false);
}

static void copy_piece(void *context, uint64_t address, uint64_t bytes)
{
	struct transfer *transfer = context;
	void *host = model_translate(transfer->model, address, transfer->device_writes);

	if (!host)
		model_abort("a command names an address that is not mapped for it");
	memcpy(transfer->device_writes ? host : transfer->data,
	       transfer->device_writes ? transfer->data : host, bytes);
	transfer->data += bytes;
}

static void copy(const struct model *model, const uint32_t *command, void *data, uint64_t bytes,
		 bool device_writes)
{
	struct transfer transfer = { model, data, device_writes };
	struct prp_walk walk = { list_at, copy_piece, &transfer };

	if (!model_walk_prps(&walk, qword(command, 6), qword(command, 8), bytes))
		model_abort("a command's PRPs break the rules");
}

static unsigned int identify(const struct model *model, const uint32_t *command)
{
	uint64_t blocks = (model_settings.instant ? UINT64_C(1) << 30 : MODEL_DISK_BYTES) >>
			  model_settings.block_shift;
	unsigned int structure = command[10] & 0xff;
	uint8_t data[PAGE] = { 0 };

	if (structure == 1) {
		strcpy((char *)data + 4, "model");
		data[77] = (uint8_t)model_settings.mdts;
		data[512] = 0x66;
		data[513] = 0x44;
		data[516] = 2;	    /* namespaces, of which the first is active */
		data[520] = 1 << 2; /* Dataset Management */
	} else if (structure == 2 && !model_settings.version_1_0) {
		data[0] = 1;
	} else if (structure) {
		return INVALID_FIELD;
	} else if (command[1] == 1) {
		memcpy(data, &blocks, sizeof(blocks));
		data[130] = (uint8_t)model_settings.block_shift;
	}
	if (model_settings.patch_at && structure == model_settings.patch_structure)
		data[model_settings.patch_at % PAGE] = (uint8_t)model_settings.patch_value;
	copy(model, command, data, PAGE, true);
	return 0;
}

static unsigned int manage_ring(struct model *model, const uint32_t *command)
{
	uint32_t queue = command[10] & 0xffff, size = (command[10] >> 16) + 1;
	bool creates = command[0] & 1, completion = command[0] & 4;

	if (!queue || queue > model_settings.queues || size > model_settings.entries)
		model_abort("a queue's id or size is beyond the controller's limits");
	struct model_ring *ring = completion ? &model->cq[queue] : &model->sq[queue];

	if (creates == !!ring->size ||
	    (completion ? model->sq[queue].size : !model->cq[queue].size))
		model_abort("rings were made or deleted in the wrong order");
	*ring = (struct model_ring){ 0 };
	if (creates)
		*ring = (struct model_ring){ .entries = model_translate(model, qword(command, 6),
									true),
					     .size = size,
					     .phase = 1 };
	return 0;
}

unsigned int model_admin(struct model *model, const uint32_t *command, uint32_t *result)
{
	switch (command[0] & 0xff) {
	case 0x00:
	case 0x01:
	case 0x04:
	case 0x05:
		return manage_ring(model, command);
	case 0x06:
		return identify(model, command);
	case 0x09:
		*result = (model_settings.queues - 1) * 0x10001;
		return 0;
	default:
		return INVALID_OPCODE;
	}
}

static unsigned int trim(const struct model *model, const uint32_t *command)
{
	uint32_t ranges[256][4], count = (command[10] & 0xff) + 1,
				 shift = model_settings.block_shift;

	copy(model, command, ranges, count * sizeof(ranges[0]), false);
	for (uint32_t i = 0; i < count; i++) {
		if (qword(ranges[i], 2) + ranges[i][1] > MODEL_DISK_BYTES >> shift)
			return OUT_OF_RANGE;
		memset(model->disk + (qword(ranges[i], 2) << shift), 0,
		       (uint64_t)ranges[i][1] << shift);
	}
	return 0;
}

unsigned int model_io(struct model *model, const uint32_t *command)
{
	uint64_t offset = qword(command, 10) << model_settings.block_shift;
	uint64_t bytes = ((command[12] & 0xffff) + UINT64_C(1)) << model_settings.block_shift;
	unsigned int opcode = command[0] & 0xff;

	if (opcode == 0x09)
		return trim(model, command);
	if (opcode != 0x01 && opcode != 0x02)
		return opcode ? INVALID_OPCODE : 0;
	if (model_settings.mdts && bytes > PAGE << model_settings.mdts)
		return INVALID_FIELD;
	if (offset + bytes > MODEL_DISK_BYTES)
		return OUT_OF_RANGE;
	copy(model, command, model->disk + offset, bytes, opcode == 0x02);
	return 0;
}
