/* Byte offsets of the fields of the Identify data structures, by the specifications' names. */
#pragma once

/* Base 5.17.2.1, Identify Controller. */
enum {
	ID_CTRL_VID = 0,
	ID_CTRL_SN = 4,
	ID_CTRL_MN = 24,
	ID_CTRL_FR = 64,
	ID_CTRL_MDTS = 77,
	ID_CTRL_RTD3E = 88,
	ID_CTRL_CTRATT = 96,
	ID_CTRL_NPSS = 263,
	ID_CTRL_APSTA = 265,
	ID_CTRL_HMPRE = 272,
	ID_CTRL_HMMINDS = 332,
	ID_CTRL_HMMAXD = 336,
	ID_CTRL_SQES = 512,
	ID_CTRL_CQES = 513,
	ID_CTRL_NN = 516,
	ID_CTRL_ONCS = 520,
	ID_CTRL_VWC = 525,
	ID_CTRL_SGLS = 536,
	ID_CTRL_PSD = 2048,
};

/* In each power state descriptor. */
enum {
	PSD_FLAGS = 3,
	PSD_BYTES = 32,
};

#define PSD_NON_OPERATIONAL 2
#define CTRATT_ELBAS (1U << 15)
#define SGLS_SUPPORT 3U
#define SGLS_BYTE_ALIGNED 1
#define SGLS_DWORD_ALIGNED 2

/* Base 5.17.2.3, a Namespace Identification Descriptor. */
enum {
	ID_DESC_NIDT = 0,
	ID_DESC_NIDL = 1,
	ID_DESC_NID = 4,
};

/* NVM 4.1.5.1, Identify Namespace. */
enum {
	ID_NS_NSZE = 0,
	ID_NS_NLBAF = 25,
	ID_NS_FLBAS = 26,
	ID_NS_DPS = 29,
	ID_NS_DLFEAT = 33,
	ID_NS_NULBAF = 82,
	ID_NS_NSATTR = 99,
	ID_NS_LBAF = 128,
};

/* In each LBA format. */
enum {
	LBAF_MS = 0,
	LBAF_LBADS = 2,
	LBAF_BYTES = 4,
};

#define FLBAS_EXTENDED 0x10
#define DPS_TYPE 7
#define DPS_FIRST 8
#define DLFEAT_WRITE_ZEROES_DEALLOCATES 8
#define NSATTR_WRITE_PROTECTED 1

/* NVM 4.1.5.3, the NVM command set's own Identify Namespace. */
enum {
	ID_NVM_NS_ELBAF = 12,
	ELBAF_BYTES = 4,
};

/* NVM 4.1.5.4, the NVM command set's own Identify Controller. */
enum {
	ID_NVM_CTRL_VSL = 0,
	ID_NVM_CTRL_WZSL = 1,
	ID_NVM_CTRL_WUSL = 2,
	ID_NVM_CTRL_DMRL = 3,
	ID_NVM_CTRL_DMRSL = 4,
	ID_NVM_CTRL_DMSL = 8,
};

/* ZNS 4.1.5.1, the zoned command set's own Identify Namespace. */
enum {
	ID_ZNS_NS_ZOC = 0,
	ID_ZNS_NS_MAR = 4,
	ID_ZNS_NS_MOR = 8,
	ID_ZNS_NS_LBAFE = 2816,
	LBAFE_ZSZE = 0,
	LBAFE_BYTES = 16,
};

#define ZOC_VARIABLE_CAPACITY 1
