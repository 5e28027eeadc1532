/*
 * sampler.h
 *	  An even sample of a numbered population, in ascending order.
 *
 * The population is cut into equal runs, and a random member stands for each.
 * That is more exact than a plain random sample, and unlike a fixed stride it
 * cannot fall into step with the stripes.
 */
#ifndef NP_SAMPLER_H
#define NP_SAMPLER_H

#include "common/pg_prng.h"

typedef struct NpSampler
{
	uint64 population;
	uint64 samples;
	uint64 taken;
	uint64 position;
} NpSampler;

/* A max_samples of 0 takes every member. */
static inline NpSampler
np_sampler(uint64 population, uint64 max_samples)
{
	return (NpSampler){population,
					   max_samples > 0 ? Min(population, max_samples) : population};
}

static inline bool
np_sampler_is_exact(const NpSampler *sampler)
{
	return sampler->samples == sampler->population;
}

/* The weights add up to the population. */
static inline bool
np_sampler_next(NpSampler *sampler, uint64 *member, uint64 *weight)
{
	uint64 end;

	if (sampler->taken == sampler->samples)
		return false;
	sampler->taken++;
	end = sampler->taken * (sampler->population / sampler->samples) +
		  sampler->taken * (sampler->population % sampler->samples) / sampler->samples;
	*weight = end - sampler->position;
	*member = pg_prng_uint64_range(&pg_global_prng_state, sampler->position, end - 1);
	sampler->position = end;
	return true;
}

#endif
