#include "turns_record.h"

#include <math.h>

#include "base/units.h"

/* When the list is full, every other cycle is dropped from it, so that it spans the whole job. */
#define MAX_TURNS 32768

enum column {
	CYCLE,
	IOS,
	NS,
	MEAN_NS,
	MEDIAN_NS,
	COLUMNS
};

struct turn_record {
	/* fio's totals at the end of the last turn, over all directions. */
	uint64_t ios, samples;
	double latency_ns;
	uint64_t histogram[FIO_IO_U_PLAT_NR];

	uint64_t stride; /* the listed cycles are the multiples of this */
	unsigned int count;
	double turns[MAX_TURNS][COLUMNS]; /* NAN where fio keeps no such figure */
};

struct turn_record *turn_record_create(void)
{
	struct turn_record *record = calloc(1, sizeof(*record));

	if (record)
		record->stride = 1;
	return record;
}

static double take_mean(struct turn_record *record, const struct thread_stat *stat)
{
	uint64_t samples = 0;
	double latency_ns = 0, mean = NAN;

	for (int direction = 0; direction < DDIR_RWDIR_CNT; direction++) {
		const struct io_stat *latency = &stat->lat_stat[direction];

		samples += latency->samples;
		latency_ns += latency->mean.u.f * (double)latency->samples;
	}
	if (samples > record->samples)
		mean = (latency_ns - record->latency_ns) / (double)(samples - record->samples);
	record->samples = samples;
	record->latency_ns = latency_ns;
	return mean;
}

/* fio's histogram has FIO_IO_U_PLAT_VAL buckets for each power of two, none narrower than 1 ns. */
static unsigned int bucket_of(uint64_t ns)
{
	int shift = 63 - __builtin_clzll(ns | FIO_IO_U_PLAT_VAL) - FIO_IO_U_PLAT_BITS;

	return (unsigned int)smaller((uint64_t)shift * FIO_IO_U_PLAT_VAL + (ns >> shift),
				     FIO_IO_U_PLAT_NR - 1);
}

static double inside_bucket(unsigned int bucket, double fraction)
{
	unsigned int shift = bucket < FIO_IO_U_PLAT_VAL ? 0 : bucket / FIO_IO_U_PLAT_VAL - 1;

	return (bucket - shift * FIO_IO_U_PLAT_VAL + fraction) * (double)(UINT64_C(1) << shift);
}

static double take_median(struct turn_record *record, const struct thread_stat *stat,
			  uint64_t samples)
{
	unsigned int first = FIO_IO_U_PLAT_NR, last = 0;
	double to_middle = (double)samples / 2, median = NAN;

	for (int direction = 0; direction < DDIR_RWDIR_CNT; direction++) {
		const struct io_stat *latency = &stat->lat_stat[direction];

		if (!latency->samples)
			continue;
		first = (unsigned int)smaller(first, bucket_of(latency->min_val));
		last = (unsigned int)larger(last, bucket_of(latency->max_val));
	}
	for (unsigned int bucket = first; bucket <= last; bucket++) {
		uint64_t total = 0;

		for (int direction = 0; direction < DDIR_RWDIR_CNT; direction++)
			total += stat->io_u_plat[FIO_LAT][direction][bucket];
		if (total == record->histogram[bucket])
			continue;
		double added = (double)(total - record->histogram[bucket]);

		if (to_middle > 0 && to_middle <= added)
			median = inside_bucket(bucket, to_middle / added);
		to_middle -= added;
		record->histogram[bucket] = total;
	}
	return median;
}

static void thin_out(struct turn_record *record)
{
	unsigned int kept = 0;

	record->stride *= 2;
	for (unsigned int i = 0; i < record->count; i++)
		if (!((uint64_t)record->turns[i][CYCLE] % record->stride))
			memmove(record->turns[kept++], record->turns[i], sizeof(record->turns[i]));
	record->count = kept;
}

void turn_record_add(struct turn_record *record, const struct thread_data *td, uint64_t cycle,
		     uint64_t ns, bool counts)
{
	uint64_t ios = ddir_rw_sum(td->io_blocks), samples_before = record->samples;
	double turn[COLUMNS] = { [CYCLE] = (double)cycle,
				 [IOS] = (double)(ios - record->ios),
				 [NS] = (double)ns,
				 [MEAN_NS] = take_mean(record, &td->ts),
				 [MEDIAN_NS] = NAN };

	record->ios = ios;
	if (td->ts.lat_percentiles)
		turn[MEDIAN_NS] = take_median(record, &td->ts, record->samples - samples_before);
	if (!counts)
		return;
	while (record->count == MAX_TURNS)
		thin_out(record);
	if (!(cycle % record->stride))
		memcpy(record->turns[record->count++], turn, sizeof(turn));
}

void turn_record_put(FILE *line, const struct turn_record *record)
{
	static const char *const names[] = { "cycle", "ios", "ns", "mean_ns", "median_ns" };

	if (!record) {
		fputs(",\"turn_stride\":null,\"turns\":null", line);
		return;
	}
	fprintf(line, ",\"turn_stride\":%" PRIu64 ",\"turns\":", record->stride);
	for (int column = 0; column < COLUMNS; column++) {
		fprintf(line, "%c\"%s\":[", column ? ',' : '{', names[column]);
		for (unsigned int i = 0; i < record->count; i++) {
			double value = record->turns[i][column];

			if (i)
				fputc(',', line);
			if (isnan(value))
				fputs("null", line);
			else
				fprintf(line, "%.*f", column >= MEAN_NS, value);
		}
		fputc(']', line);
	}
	fputc('}', line);
}
