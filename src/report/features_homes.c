/*
 * features_homes.c
 *	  The states of the features for home nodes.
 */
#include "postgres.h"

#include "report/report.h"

NpFeature
np_describe_home_nodes(void)
{
	return np_residents_describe();
}

NpFeature
np_describe_home_buffers(void)
{
	return np_mode_idle_reason("home_nodes", NP_MODE_AUTO);
}
