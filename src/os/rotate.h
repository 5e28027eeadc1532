/*
 * rotate.h
 *	  Shifting a part of a shared mapping against the object that it shows.
 */
#ifndef NP_ROTATE_H
#define NP_ROTATE_H

extern bool np_mapping_rotate(char *start, Size size, Size by, bool keep_contents);

#endif
