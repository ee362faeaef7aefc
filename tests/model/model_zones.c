/* A zoned namespace: its Identify data, write pointers, Zone Append and zone management. */
#include <string.h>

#include "model.h"

#define PAGE 4096
#define INVALID_FIELD 0x02
#define BOUNDARY_ERROR 0x1b8
#define INVALID_WRITE 0x1bc
#define ZONED_SET 2
#define SELECT_ALL (1U << 8)

enum opcode {
	WRITE = 0x01,
	ZONE_SEND = 0x79,
	ZONE_RECEIVE = 0x7a,
	APPEND = 0x7d
};

static uint64_t zone_blocks(void)
{
	return model_blocks() / MODEL_ZONES;
}

bool model_describe_zones(const uint32_t *command, uint8_t *data)
{
	unsigned int structure = command[10] & 0xff;
	uint64_t blocks = zone_blocks();

	if ((command[0] & 0xff) == 0x02) { /* Get Log Page: the commands that are supported */
		data[1024 + 4 * APPEND] = !model_settings.no_append;
	} else if (structure == 3) {
		memcpy(data, (uint8_t[]){ 4, 1, 0, 0, ZONED_SET }, 5);
	} else if (structure == 5) {
		memset(data + 4, 0xff, 8); /* no limit on active or open zones */
		memcpy(data + 2816, &blocks, sizeof(blocks));
	} else if (structure == 6) {
		data[0] = command[11] >> 24 == ZONED_SET ? (uint8_t)model_settings.zasl : 0;
	} else {
		return false;
	}
	return true;
}

static void report(const struct model *model, const uint32_t *command, uint64_t first)
{
	uint64_t data[PAGE / 64][8] = { { MODEL_ZONES - first } };

	for (uint64_t zone = first; zone < MODEL_ZONES; zone++) {
		uint64_t *descriptor = data[1 + zone - first], used = model->zone_fill[zone];
		uint64_t state = !used ? 0x1 : used < zone_blocks() ? 0x2 : 0xe;

		descriptor[0] = 2 | state << 12;
		descriptor[1] = zone_blocks();
		descriptor[2] = zone * zone_blocks();
		descriptor[3] = descriptor[2] + used;
	}
	model_copy(model, command, data, PAGE, true);
}

static unsigned int write_to_zone(struct model *model, const uint32_t *command, uint64_t zone,
				  uint32_t *result)
{
	uint64_t lba = model_qword(command, 10), blocks = (command[12] & 0xffff) + UINT64_C(1);
	uint64_t start = zone * zone_blocks(), *fill = &model->zone_fill[zone];
	bool append = (command[0] & 0xff) == APPEND;
	uint32_t write[16];

	if (lba != start + (append ? 0 : *fill))
		return append ? INVALID_FIELD : INVALID_WRITE;
	if (*fill + blocks > zone_blocks())
		return BOUNDARY_ERROR;
	memcpy(write, command, sizeof(write));
	write[0] = (write[0] & ~0xffU) | WRITE;
	write[10] = *result = (uint32_t)(start + *fill);
	*fill += blocks;
	return model_io(model, write);
}

unsigned int model_zoned_io(struct model *model, const uint32_t *command, uint32_t *result)
{
	uint64_t zone = model_qword(command, 10) / zone_blocks();

	if (zone >= MODEL_ZONES)
		return INVALID_FIELD;
	switch (command[0] & 0xff) {
	case WRITE:
	case APPEND:
		return write_to_zone(model, command, zone, result);
	case ZONE_RECEIVE:
		report(model, command, zone);
		return 0;
	case ZONE_SEND:
		if (command[13] & SELECT_ALL)
			memset(model->zone_fill, 0, sizeof(model->zone_fill));
		else
			model->zone_fill[zone] = (command[13] & 0xff) == 4 ? 0 : zone_blocks();
		return 0;
	default:
		return model_io(model, command);
	}
}
