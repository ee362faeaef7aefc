#include "nvme/protection.h"

#include "nvme/crc.h"
#include "nvme/spec.h"

#define STATUS_GUARD 0x282
#define STATUS_APPLICATION_TAG 0x283
#define STATUS_REFERENCE_TAG 0x284

/* One block's protection: a guard, a two-byte application tag and a reference tag, big-endian. */
struct tuple {
	const uint8_t *data, *metadata;
	uint8_t *guard, *application, *reference;
	unsigned int guard_bytes, reference_bytes;
};

static void put_big_endian(uint8_t *field, unsigned int bytes, uint64_t value)
{
	for (; bytes--; value >>= 8)
		field[bytes] = (uint8_t)value;
}

static uint64_t get_big_endian(const uint8_t *field, unsigned int bytes)
{
	uint64_t value = 0;

	for (unsigned int i = 0; i < bytes; i++)
		value = value << 8 | field[i];
	return value;
}

static uint64_t all_reference_bits(const struct nvme_namespace *ns)
{
	return (UINT64_C(1) << (ns->protection_bytes == 16 ? 48 : 32)) - 1;
}

uint64_t nvme_reference_mask(const struct nvme_namespace *ns)
{
	return ns->protection_type == 3 ? 0 : all_reference_bits(ns);
}

static struct tuple locate(const struct nvme_namespace *ns, const struct nvme_blocks *blocks,
			   uint64_t index)
{
	uint8_t *data =
		blocks->data + index * (ns->data_bytes + (ns->extended ? ns->metadata_bytes : 0));
	uint8_t *metadata = ns->extended ? data + ns->data_bytes :
					   blocks->metadata + index * ns->metadata_bytes;
	uint8_t *guard =
		metadata + (ns->protection_first ? 0 : ns->metadata_bytes - ns->protection_bytes);
	unsigned int guard_bytes = ns->protection_bytes == 16 ? 8 : 2;

	return (struct tuple){ .data = data,
			       .metadata = metadata,
			       .guard = guard,
			       .application = guard + guard_bytes,
			       .reference = guard + guard_bytes + 2,
			       .guard_bytes = guard_bytes,
			       .reference_bytes = ns->protection_bytes - guard_bytes - 2 };
}

/* The guard covers the data, and the metadata that comes before the guard. */
static uint64_t compute_guard(const struct nvme_namespace *ns, const struct tuple *tuple)
{
	uint64_t covered = (uint64_t)(tuple->guard - tuple->metadata);

	if (tuple->guard_bytes == 8)
		return nvme_crc64(nvme_crc64(0, tuple->data, ns->data_bytes), tuple->metadata,
				  covered);
	return nvme_crc16(nvme_crc16(0, tuple->data, ns->data_bytes), tuple->metadata, covered);
}

void nvme_protect(const struct nvme_namespace *ns, const struct nvme_protection *protection,
		  const struct nvme_blocks *blocks)
{
	for (uint64_t i = 0; i < blocks->count; i++) {
		struct tuple tuple = locate(ns, blocks, i);

		put_big_endian(tuple.guard, tuple.guard_bytes, compute_guard(ns, &tuple));
		put_big_endian(tuple.application, 2, protection->application_tag);
		put_big_endian(tuple.reference, tuple.reference_bytes,
			       (blocks->lba + i) & nvme_reference_mask(ns));
	}
}

uint16_t nvme_check_protection(const struct nvme_namespace *ns,
			       const struct nvme_protection *protection,
			       const struct nvme_blocks *blocks)
{
	for (uint64_t i = 0; i < blocks->count; i++) {
		struct tuple tuple = locate(ns, blocks, i);
		uint64_t application = get_big_endian(tuple.application, 2);
		uint64_t reference = get_big_endian(tuple.reference, tuple.reference_bytes);

		/* These values turn checking off, as in a block that was never written. */
		if (application == 0xffff &&
		    (ns->protection_type != 3 || reference == all_reference_bits(ns)))
			continue;
		if (protection->checks & NVME_CHECK_GUARD &&
		    get_big_endian(tuple.guard, tuple.guard_bytes) != compute_guard(ns, &tuple))
			return STATUS_GUARD;
		if (protection->checks & NVME_CHECK_APPTAG &&
		    (application ^ protection->application_tag) & protection->application_mask)
			return STATUS_APPLICATION_TAG;
		if (protection->checks & NVME_CHECK_REFTAG &&
		    (reference ^ (blocks->lba + i)) & nvme_reference_mask(ns))
			return STATUS_REFERENCE_TAG;
	}
	return 0;
}
