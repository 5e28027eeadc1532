/*
 * backends.h
 *	  Running client backends on the node of their PGPROC.
 */
#ifndef NP_BACKENDS_H
#define NP_BACKENDS_H

extern Size np_backends_shmem_size(void);
extern void np_backends_shmem_init(void);

/* For a client backend about itself. */
extern void np_backend_follow_settings(void);
extern void np_backend_detach(void);

/* For all of them. */
extern void np_backends_follow_config(void);
extern void np_backends_place_again(void);

#endif
