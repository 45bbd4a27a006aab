/* Finds each stack's innermost frame in the app's own code, for reports that point to a line; and sums weights by
 * key. */
#ifndef RBL_ANALYSIS_APP_FRAMES_H
#define RBL_ANALYSIS_APP_FRAMES_H

#include "base/hash_map.h"
#include "profile/code_origin.h"

/* A stack's innermost frames of two kinds, each 0 if there is none. */
typedef struct {
    rbl_frame_id app;    /* in the app's own code */
    rbl_frame_id method; /* of a Ruby or C method, not native or synthetic */
} rbl_app_location;

/* Zeroed at first; its holder frees it with rbl_app_frames_free. */
typedef struct {
    RBL_VEC(rbl_code_origin) origins; /* by function */
    RBL_VEC(rbl_app_location) stacks; /* by stack */
} rbl_app_frames;

/* `tables` must not grow while the result is in use. False when memory runs out. */
bool rbl_app_frames_find(rbl_app_frames *app_frames, const rbl_tables *tables);
void rbl_app_frames_free(rbl_app_frames *app_frames);

/* Whether a function is a Ruby or C method, and not native or synthetic. */
bool rbl_is_method(const rbl_tables *tables, rbl_function_id function);

/* Whether a method is written in Ruby, and not in <internal:>: core methods move between C and Ruby across versions. */
bool rbl_is_ruby_method(const rbl_tables *tables, rbl_function_id function);

/* Whether a name is that of `require`, or of a wrapper that RubyGems, Zeitwerk or Bootsnap puts around it. */
bool rbl_is_require(rbl_text name);

typedef struct {
    uint64_t key;
    int64_t weight;
} rbl_keyed_weight;

/* Sums weights by key. Zeroed at first. Running out of memory sets `failed`. */
typedef struct {
    rbl_map index;
    RBL_VEC(rbl_keyed_weight) sums;
    bool failed;
} rbl_weight_map;

void rbl_weight_map_add(rbl_weight_map *map, uint64_t key, int64_t weight);

/* Returns the key with the greatest sum, or zeros if there is none, and empties the map. */
rbl_keyed_weight rbl_weight_map_take_max(rbl_weight_map *map);

#endif
