/* What a controller says about itself and its namespaces. None of it is trusted. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "nvme/quirks.h"

#define NVME_IDENTIFY_BYTES 4096
#define NVME_VENDOR_OF_QEMU 0x1b36
#define NVME_MAX_LISTED_NAMESPACES 1024

enum nvme_optional_command {
	NVME_HAS_COMPARE = 1 << 0,
	NVME_HAS_WRITE_UNCORRECTABLE = 1 << 1,
	NVME_HAS_DATASET_MANAGEMENT = 1 << 2,
	NVME_HAS_WRITE_ZEROES = 1 << 3,
	NVME_HAS_VERIFY = 1 << 7,
};

struct nvme_controller_info {
	uint32_t quirks; /* those in effect */
	/* From the registers. */
	uint32_t version, max_entries, doorbell_stride;
	uint32_t ready_ms;
	bool command_sets;
	/* Negotiated. */
	uint32_t io_queues;
	/* From Identify. */
	char serial[21], model[41], firmware[9];
	uint32_t shutdown_ms, highest_nsid;
	uint16_t vendor, optional_commands;
	bool sgl, extended_formats, has_write_cache, has_apst;
	uint32_t power_states, non_operational_states; /* a count, and a bit for each */
	/* The Host Memory Buffer that it asks for. A limit of 0 is none. */
	uint64_t hmb_preferred_bytes, hmb_min_piece_bytes, hmb_max_pieces;
	uint64_t max_transfer_bytes;
	/* 0 where the controller states no limit. */
	uint64_t max_verify_bytes, max_zeroes_bytes, max_uncorrectable_bytes;
	uint64_t max_trim_ranges, max_range_blocks, max_trim_blocks;
	uint64_t max_append_bytes; /* from nvme_identify_append; 0 without Zone Append */
};

struct nvme_namespace {
	uint32_t id;
	uint64_t blocks;
	uint32_t data_bytes, metadata_bytes; /* for each block */
	uint8_t format_index;
	bool extended; /* metadata follows each block's data, in the same buffer */
	bool write_protected, deallocates_zeroes;
	/* End-to-end protection: type 0 is none. */
	uint8_t protection_type, protection_bytes;
	bool protection_first;
	/* Zones: a size of 0 is none, and a limit of 0 is no limit. */
	uint64_t zone_blocks;
	uint32_t max_open_zones, max_active_zones;
};

/* Each reads one register or one 4 KiB Identify structure, in this order. */
int nvme_parse_capabilities(uint64_t cap, struct nvme_controller_info *info,
			    struct vn_error *error);
int nvme_parse_controller(const uint8_t *data, struct nvme_controller_info *info,
			  struct vn_error *error);
void nvme_parse_command_limits(const uint8_t *data, struct nvme_controller_info *info);

/* Returns the number of active namespaces, or -1. */
int nvme_parse_active_list(const uint8_t *data, uint32_t ids[NVME_MAX_LISTED_NAMESPACES],
			   struct vn_error *error);

int nvme_parse_namespace(const uint8_t *data, struct nvme_namespace *ns, struct vn_error *error);
int nvme_parse_command_set(const uint8_t *data, bool *zoned, struct vn_error *error);
int nvme_parse_protection_format(const uint8_t *data, struct nvme_namespace *ns,
				 struct vn_error *error);
int nvme_parse_zones(const uint8_t *data, struct nvme_namespace *ns, struct vn_error *error);
