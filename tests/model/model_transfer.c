/* How the model follows a command's PRPs or SGL, and moves its data through the IOMMU. */
#include <string.h>

#include "model.h"

#define PAGE UINT64_C(4096)
#define SGL_DATA_BLOCK 0x00
#define SGL_LAST_SEGMENT 0x30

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
		if (!(list % PAGE) && model_settings.chains_at_page_end && prp2 % PAGE)
			return false;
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

void model_copy_range(const struct model *model, uint64_t address, void *data, uint64_t bytes,
		      bool device_writes)
{
	struct transfer transfer = { model, data, device_writes };

	if (address % 4)
		model_abort("a buffer does not start on a dword");
	for (uint64_t end = address + bytes, piece; address < end; address += piece) {
		piece = PAGE - address % PAGE < end - address ? PAGE - address % PAGE :
								end - address;
		copy_piece(&transfer, address, piece);
	}
}

static void copy_by_sgl(const struct model *model, const uint32_t *command, uint8_t *data,
			uint64_t bytes, bool device_writes)
{
	uint32_t segment[PAGE / 4];
	const uint32_t *descriptor = command + 6, *end = descriptor + 4;

	if (descriptor[3] >> 24 == SGL_LAST_SEGMENT) {
		if (!descriptor[2] || descriptor[2] % 16 || descriptor[2] > PAGE)
			model_abort("an SGL segment has a wrong length");
		model_copy_range(model, model_qword(descriptor, 0), segment, descriptor[2], false);
		end = segment + descriptor[2] / 4;
		descriptor = segment;
	}
	for (; descriptor < end; descriptor += 4) {
		if (descriptor[3] != SGL_DATA_BLOCK || descriptor[2] > bytes)
			model_abort("an SGL descriptor has a wrong type, or is too long");
		model_copy_range(model, model_qword(descriptor, 0), data, descriptor[2],
				 device_writes);
		data += descriptor[2];
		bytes -= descriptor[2];
	}
	if (bytes)
		model_abort("an SGL is shorter than its command's data");
}

void model_copy(const struct model *model, const uint32_t *command, void *data, uint64_t bytes,
		bool device_writes)
{
	struct transfer transfer = { model, data, device_writes };
	struct prp_walk walk = { list_at, copy_piece, &transfer };
	unsigned int psdt = command[0] >> 14 & 3;

	if (psdt > model_settings.sgl)
		model_abort("a command uses a kind of SGL that the controller lacks");
	if (psdt)
		copy_by_sgl(model, command, data, bytes, device_writes);
	else if (!model_walk_prps(&walk, model_qword(command, 6), model_qword(command, 8), bytes))
		model_abort("a command's PRPs break the rules");
}
