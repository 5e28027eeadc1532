/*
 * size.h
 *	  Rounding and printing of sizes in bytes.
 */
#ifndef NP_SIZE_H
#define NP_SIZE_H

#define NP_KB ((uint64) 1024)
#define NP_MB (1024 * NP_KB)
#define NP_GB (1024 * NP_MB)

typedef struct NpSizeText
{
	char text[32];
} NpSizeText;

static inline uint64
np_round_down(uint64 value, uint64 unit)
{
	return value - value % unit;
}

static inline uint64
np_divide_up(uint64 value, uint64 unit)
{
	return (value + unit - 1) / unit;
}

static inline uint64
np_round_up(uint64 value, uint64 unit)
{
	return np_divide_up(value, unit) * unit;
}

/* In the largest unit that is exact, or that still leaves three digits. */
static inline NpSizeText
np_size_text(uint64 bytes)
{
	static const char *const units[] = {"kB", "MB", "GB"};
	NpSizeText result;
	uint64 value = bytes / 1024;
	int unit = 0;

	while (unit < 2 && value > 0 && (value % 1024 == 0 || value >= 100 * NP_KB))
	{
		value = (value + 512) / 1024;
		unit++;
	}
	snprintf(result.text, sizeof(result.text), UINT64_FORMAT " %s", value, units[unit]);
	return result;
}

#endif
