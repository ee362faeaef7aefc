#include "nvme/io.h"

#include <string.h>

static const struct {
	uint8_t opcode;
	uint16_t oncs;
	const char *name;
} commands[] = {
	{ NVME_FLUSH, 0, "Flush" },
	{ NVME_WRITE, 0, "Write" },
	{ NVME_READ, 0, "Read" },
	{ NVME_WRITE_UNCORRECTABLE, NVME_HAS_WRITE_UNCORRECTABLE, "Write Uncorrectable" },
	{ NVME_COMPARE, NVME_HAS_COMPARE, "Compare" },
	{ NVME_WRITE_ZEROES, NVME_HAS_WRITE_ZEROES, "Write Zeroes" },
	{ NVME_DATASET_MANAGEMENT, NVME_HAS_DATASET_MANAGEMENT, "Dataset Management" },
	{ NVME_VERIFY, NVME_HAS_VERIFY, "Verify" },
	{ NVME_ZONE_APPEND, 0, "Zone Append" },
};

struct nvme_format nvme_format_of(const struct nvme_namespace *ns,
				  const struct nvme_io_settings *settings)
{
	const struct nvme_protection *protection = &settings->protection;
	/* The controller inserts and strips protection that is all of the metadata. */
	bool stripped = ns->protection_type && protection->by_controller &&
			ns->metadata_bytes == ns->protection_bytes;
	uint32_t metadata = stripped ? 0 : ns->metadata_bytes;

	return (struct nvme_format){
		.nsid = ns->id,
		.block_bytes = ns->data_bytes + (ns->extended ? metadata : 0),
		.metadata_bytes = ns->extended ? 0 : metadata,
		.blocks = ns->blocks,
		.tagged = ns->protection_type,
		.application_tags =
			(uint32_t)protection->application_mask << 16 | protection->application_tag,
		.reference_mask = nvme_reference_mask(ns),
	};
}

static uint32_t control_bits(enum nvme_io_opcode opcode, const struct nvme_namespace *ns,
			     const struct nvme_io_settings *settings)
{
	const struct nvme_protection *protection = &settings->protection;
	uint32_t checks = ns->protection_type ? protection->checks : 0;
	uint32_t action =
		ns->protection_type && protection->by_controller ? NVME_PROTECTION_ACTION : 0;
	uint32_t read_fua = settings->read_fua ? NVME_FORCE_UNIT_ACCESS : 0;
	uint32_t write_fua = settings->write_fua ? NVME_FORCE_UNIT_ACCESS : 0;

	switch (opcode) {
	case NVME_READ:
		return read_fua | checks | action;
	case NVME_WRITE:
		return write_fua | checks | action |
		       (settings->places_data ? NVME_DATA_PLACEMENT : 0);
	case NVME_ZONE_APPEND:
		/* ZNS 3.4.1: tags count from the zone's start, and the controller moves them on. */
		return write_fua | checks | action |
		       (ns->protection_type == 1 || ns->protection_type == 2 ? NVME_REMAP_REFTAG :
									       0);
	case NVME_WRITE_ZEROES:
		/* There is no buffer to check, or to take protection from. */
		return write_fua | (settings->deallocate_zeroes ? NVME_DEALLOCATE : 0) |
		       (ns->protection_type ? NVME_PROTECTION_ACTION : 0);
	case NVME_COMPARE:
		return read_fua | checks;
	case NVME_VERIFY:
		return write_fua | checks;
	default:
		return 0;
	}
}

static uint64_t stated_or(uint64_t stated, uint64_t otherwise)
{
	return stated ? stated : otherwise;
}

static uint64_t max_blocks(enum nvme_io_opcode opcode, const struct nvme_controller_info *info,
			   const struct nvme_namespace *ns, const struct nvme_io_settings *settings)
{
	uint64_t bytes = info->max_transfer_bytes;

	switch (opcode) {
	case NVME_DATASET_MANAGEMENT:
		return smaller(stated_or(info->max_range_blocks, UINT32_MAX),
			       stated_or(info->max_trim_blocks, UINT32_MAX));
	case NVME_WRITE_ZEROES:
		bytes = stated_or(info->max_zeroes_bytes, bytes);
		break;
	case NVME_WRITE_UNCORRECTABLE:
		bytes = stated_or(info->max_uncorrectable_bytes, bytes);
		break;
	case NVME_VERIFY:
		bytes = stated_or(info->max_verify_bytes, bytes);
		break;
	default:
		if (opcode == NVME_ZONE_APPEND)
			bytes = smaller(bytes, stated_or(info->max_append_bytes, bytes));
		if (settings->sgl && settings->scattered)
			bytes = smaller(bytes, (NVME_MAX_SGL_DESCRIPTORS - 1) * SMALL_PAGE);
	}
	/* The limits count metadata that is interleaved with the data. */
	return smaller(bytes / (ns->data_bytes + (ns->extended ? ns->metadata_bytes : 0)),
		       NVME_MAX_BLOCKS);
}

int nvme_operation_for(enum nvme_io_opcode opcode, const struct nvme_controller_info *controller,
		       const struct nvme_namespace *ns, const struct nvme_io_settings *settings,
		       struct nvme_operation *operation, struct vn_error *error)
{
	size_t row = 0;

	while (commands[row].opcode != opcode)
		row++;
	*operation = (struct nvme_operation){
		.name = commands[row].name,
		.opcode = opcode,
		.control = control_bits(opcode, ns, settings),
		.max_blocks = max_blocks(opcode, controller, ns, settings),
		.format = nvme_format_of(ns, settings),
	};
	if (opcode & NVME_OPCODE_RECEIVES)
		operation->access = IOMMU_DEVICE_WRITES;
	else if (opcode & NVME_OPCODE_SENDS && opcode != NVME_DATASET_MANAGEMENT)
		operation->access = IOMMU_DEVICE_READS;
	if (operation->access)
		operation->pointer = settings->sgl ? NVME_POINTER_SGL : NVME_POINTER_PRPS;
	if (operation->access && controller->quirks & NVME_QUIRK_STRIPES)
		operation->stripe_blocks = controller->max_transfer_bytes / ns->data_bytes;
	operation->has_extras = !operation->access || operation->format.tagged ||
				operation->format.metadata_bytes ||
				operation->control & NVME_DATA_PLACEMENT;
	operation->cdw0_and_nsid = opcode |
				   (operation->pointer == NVME_POINTER_SGL ? NVME_USES_SGL : 0) |
				   (uint64_t)ns->id << 32;

	if (commands[row].oncs & ~controller->optional_commands)
		return vn_fail(
			error, ENOTSUP,
			"the controller has no %s command. Remove what asks for it from the job.",
			operation->name);
	if (opcode == NVME_WRITE_ZEROES && controller->quirks & NVME_QUIRK_BROKEN_WRITE_ZEROES)
		return vn_fail(
			error, ENOTSUP,
			"drives of this kind get Write Zeroes wrong, and Linux never sends it "
			"to them. Remove write_mode=zeroes.");
	/* QEMU's Write Zeroes deallocates without saying so. */
	if (opcode == NVME_WRITE_ZEROES && operation->control & NVME_DEALLOCATE &&
	    !ns->deallocates_zeroes && controller->vendor != NVME_VENDOR_OF_QEMU)
		return vn_fail(error, ENOTSUP,
			       "Write Zeroes cannot deallocate in this namespace. Remove deac.");
	if (!operation->max_blocks)
		return vn_fail(
			error, EPROTO,
			"the controller's limit for a %s command is below one block of %u bytes.",
			operation->name, ns->data_bytes);
	return 0;
}

uint32_t nvme_io_list_bytes(const struct nvme_operation *operation, uint64_t blocks)
{
	uint64_t bytes = smaller(blocks, operation->max_blocks) * operation->format.block_bytes;

	/* Some drives fetch all 256 ranges, whatever the count (Linux's nvme_setup_discard). */
	if (operation->opcode == NVME_DATASET_MANAGEMENT)
		return NVME_MAX_RANGES * sizeof(struct nvme_dataset_range);
	if (!operation->access)
		return 0;
	return operation->pointer == NVME_POINTER_SGL ? nvme_sgl_list_bytes(bytes) :
							nvme_prp_list_bytes(bytes);
}

static void describe_trim(struct nvme_command *command, const struct nvme_list *list,
			  const struct nvme_range *ranges, uint32_t count)
{
	struct nvme_dataset_range *listed = list->host;

	for (uint32_t i = 0; i < count; i++)
		listed[i] =
			(struct nvme_dataset_range){ .blocks = to_le32((uint32_t)ranges[i].blocks),
						     .lba = to_le64(ranges[i].lba) };
	memset(listed + count, 0, (NVME_MAX_RANGES - count) * sizeof(*listed));
	command->data[0] = to_le64(dma_addrs_at(&list->addrs, 0));
	command->cdw10_11 = to_le64((count - 1) | (uint64_t)NVME_DATASET_DEALLOCATE << 32);
}

/* NVM 5.2.1: the reference tag is in dword 14, and a 48-bit one continues in dword 3. */
static void describe_tags(struct nvme_command *command, const struct nvme_format *format,
			  uint64_t lba)
{
	uint64_t reference = lba & format->reference_mask;

	command->cdw3 = to_le32((uint32_t)(reference >> 32));
	command->cdw14 = to_le32((uint32_t)reference);
	command->cdw15 = to_le32(format->application_tags);
}

void nvme_io_add_extras(struct nvme_command *command, const struct nvme_queue *queue,
			const struct nvme_operation *operation, const struct nvme_extras *extras)
{
	const struct nvme_format *format = &operation->format;
	/* The count is right for a trim, which has no control bits. */
	struct nvme_range range = { le64toh(command->cdw10_11.raw),
				    le32toh(command->cdw12.raw) + UINT64_C(1) };

	if (operation->opcode == NVME_FLUSH || operation->opcode == NVME_DATASET_MANAGEMENT) {
		/* These two name no blocks in the command itself. */
		command->cdw10_11 = to_le64(0);
		command->cdw12 = to_le32(0);
	} else if (format->tagged && operation->opcode != NVME_WRITE_UNCORRECTABLE) {
		describe_tags(command, format, range.lba);
	}
	if (operation->opcode == NVME_DATASET_MANAGEMENT) {
		struct nvme_list list = nvme_queue_list(queue, le32toh(command->cdw0.raw) >> 16);

		describe_trim(command, &list, extras->ranges ? extras->ranges : &range,
			      extras->ranges ? extras->range_count : 1);
	}
	if (operation->access && format->metadata_bytes)
		command->metadata = to_le64(extras->metadata);
	if (operation->control & NVME_DATA_PLACEMENT)
		command->cdw13 = to_le32((uint32_t)extras->placement_id << 16);
}

bool nvme_io_post_next(struct nvme_queue *queue, struct nvme_io *io, void *owner)
{
	const struct nvme_operation *operation = io->operation;
	struct nvme_range part = { io->lba, smaller(io->blocks, operation->max_blocks) };

	if (operation->stripe_blocks)
		part.blocks = smaller(part.blocks, operation->stripe_blocks -
							   io->lba % operation->stripe_blocks);
	nvme_io_post(queue, operation, part, io->data, io->data_offset, &io->extras, owner);
	io->lba += part.blocks;
	io->blocks -= part.blocks;
	io->data_offset += part.blocks * operation->format.block_bytes;
	io->extras.metadata += part.blocks * operation->format.metadata_bytes;
	return !io->blocks;
}
