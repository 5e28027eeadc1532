/*
 * settings.h
 *	  The numa_placement.* settings.
 */
#ifndef NP_SETTINGS_H
#define NP_SETTINGS_H

#include "util/lists.h"

/* Values of all enumerated settings.  Each takes a few of them. */
typedef enum NpValue
{
	NP_OFF,
	NP_AUTO,
	NP_ON,
	NP_STRIPED,
	NP_INTERLEAVE,
	NP_LOCAL,
	NP_INHERIT,
	NP_ALL,
	NP_EQUAL,
	NP_MEMORY,
	NP_LIST,
	NP_INVALID
} NpValue;

extern bool np_enabled;
extern int np_buffers;
extern int np_pgproc;
extern bool np_pgproc_small_pages;
extern int np_prefault;
extern int np_process_memory;
extern int np_pin_workers;
extern int np_parallel_memory;
extern int np_pin_backends;

/* False if pin_backends was set for this session, its role or its database. */
extern bool np_pin_backends_from_config;

/* Set when any setting is assigned; whoever acts on that clears it. */
extern bool np_settings_changed;

extern void np_settings_define(void);
extern void np_settings_on_memory_change(void (*callback)(void));
extern NpValue np_setting_nodes(NpSet *listed);
extern const char *np_setting_nodes_problem(void);
extern NpValue np_setting_weights(NpWeightList *list);
extern bool np_setting_recovery_nodes(NpSet *listed);
extern uint32 np_settings_fingerprint(void);

#endif
