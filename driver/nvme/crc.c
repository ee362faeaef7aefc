/*
 * Both take 16 bytes in a step ("slicing"). Table N holds what a byte adds to the CRC when N more
 * bytes follow it, so the look-ups of a step do not wait for each other.
 *
 * Where the CPU multiplies without carries, the data is first folded into 16 bytes that have the
 * same CRC (Gopal and others, "Fast CRC Computation for Generic Polynomials Using PCLMULQDQ").
 */
#include "nvme/crc.h"

#include <endian.h>
#include <pthread.h>
#include <stdbool.h>
#include <string.h>

#define T10_DIF_POLYNOMIAL 0x8bb7
#define NVME_POLYNOMIAL_REFLECTED UINT64_C(0x9a6c9329ac4bc9b5)
#define STEP 16
#define MIN_FOLDED_BYTES 64

static pthread_once_t tables_made = PTHREAD_ONCE_INIT;
static uint16_t tables16[STEP][256];
static uint64_t tables64[STEP][256];

#if defined(__x86_64__)
#include <immintrin.h>

static bool folds;
/* What the low and the high half are multiplied by, to move them on by one step. */
static uint64_t factors16[2], factors64[2];

static void prepare_folding(void)
{
	/* The powers of x, modulo each polynomial. A reflected product gains one by itself. */
	uint64_t narrow = 1, wide = UINT64_C(1) << 63;

	for (int power = 1; power <= 192; power++) {
		if (power % 64 == 0 && power >= 128)
			factors64[power == 128] = wide;
		narrow = (narrow << 1 ^ (narrow & 0x8000 ? T10_DIF_POLYNOMIAL : 0)) & 0xffff;
		wide = wide >> 1 ^ (wide & 1 ? NVME_POLYNOMIAL_REFLECTED : 0);
		if (power % 64 == 0 && power >= 128)
			factors16[power == 192] = narrow;
	}
	folds = __builtin_cpu_supports("pclmul") && __builtin_cpu_supports("ssse3");
}

/* Folds all whole steps into `folded`, and returns how many bytes that was. */
static __attribute__((target("pclmul,ssse3"))) uint64_t
fold(const uint8_t *data, uint64_t bytes, uint64_t start, bool reflected, uint8_t folded[STEP])
{
	const __m128i order = reflected ? _mm_set_epi64x(0x0f0e0d0c0b0a0908, 0x0706050403020100) :
					  _mm_set_epi64x(0x0001020304050607, 0x08090a0b0c0d0e0f);
	const __m128i factors =
		_mm_loadu_si128((const __m128i *)(reflected ? factors64 : factors16));
	__m128i sum = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)data) ^
					       _mm_cvtsi64_si128((long long)start),
				       order);
	uint64_t done = STEP;

	for (; bytes - done >= STEP; done += STEP)
		sum = _mm_shuffle_epi8(_mm_loadu_si128((const __m128i *)(data + done)), order) ^
		      _mm_clmulepi64_si128(sum, factors, 0x00) ^
		      _mm_clmulepi64_si128(sum, factors, 0x11);
	_mm_storeu_si128((__m128i *)folded, _mm_shuffle_epi8(sum, order));
	return done;
}
#else
#define folds false
#define prepare_folding() ((void)0)
#define fold(data, bytes, start, reflected, folded) 0
#endif

static void make_tables(void)
{
	prepare_folding();
	for (unsigned int byte = 0; byte < 256; byte++) {
		uint16_t narrow = (uint16_t)(byte << 8);
		uint64_t wide = byte;

		for (int table = 0; table < STEP; table++) {
			for (int bit = 0; bit < 8; bit++) {
				narrow = (uint16_t)(narrow << 1 ^
						    (narrow & 0x8000 ? T10_DIF_POLYNOMIAL : 0));
				wide = wide >> 1 ^ (wide & 1 ? NVME_POLYNOMIAL_REFLECTED : 0);
			}
			tables16[table][byte] = narrow;
			tables64[table][byte] = wide;
		}
	}
}

static uint16_t look_up16(uint16_t crc, const uint8_t *data, uint64_t bytes)
{
	for (; bytes >= STEP; bytes -= STEP, data += STEP) {
		unsigned int rest = 0;

#pragma GCC unroll 16
		for (int i = 2; i < STEP; i++)
			rest ^= tables16[STEP - 1 - i][data[i]];
		/* Keeps the compiler from making those look-ups wait for the previous step's CRC.
		 */
		__asm__("" : "+r"(rest));
		crc = (uint16_t)(rest ^ tables16[STEP - 1][crc >> 8 ^ data[0]] ^
				 tables16[STEP - 2][(crc & 0xff) ^ data[1]]);
	}
	for (; bytes; bytes--)
		crc = (uint16_t)(crc << 8 ^ tables16[0][crc >> 8 ^ *data++]);
	return crc;
}

static uint64_t look_up64(uint64_t crc, const uint8_t *data, uint64_t bytes)
{
	for (; bytes >= STEP; bytes -= STEP, data += STEP) {
		uint64_t next = 0, first;

#pragma GCC unroll 8
		for (int i = 8; i < STEP; i++)
			next ^= tables64[STEP - 1 - i][data[i]];
		__asm__("" : "+r"(next));
		memcpy(&first, data, sizeof(first));
		first = le64toh(first) ^ crc;
#pragma GCC unroll 8
		for (int i = 0; i < 8; i++)
			next ^= tables64[STEP - 1 - i][first >> 8 * i & 0xff];
		crc = next;
	}
	for (; bytes; bytes--)
		crc = crc >> 8 ^ tables64[0][(crc ^ *data++) & 0xff];
	return crc;
}

uint16_t nvme_crc16(uint16_t crc, const uint8_t *data, uint64_t bytes)
{
	uint8_t folded[STEP];
	uint64_t done = 0;

	pthread_once(&tables_made, make_tables);
	if (folds && bytes >= MIN_FOLDED_BYTES) {
		done = fold(data, bytes, htobe16(crc), false, folded);
		crc = look_up16(0, folded, STEP);
	}
	return look_up16(crc, data + done, bytes - done);
}

uint64_t nvme_crc64(uint64_t crc, const uint8_t *data, uint64_t bytes)
{
	uint8_t folded[STEP];
	uint64_t done = 0;

	pthread_once(&tables_made, make_tables);
	crc = ~crc;
	if (folds && bytes >= MIN_FOLDED_BYTES) {
		done = fold(data, bytes, crc, true, folded);
		crc = look_up64(0, folded, STEP);
	}
	return ~look_up64(crc, data + done, bytes - done);
}
