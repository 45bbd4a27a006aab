/* Where in the program each stack is, for reports that point a reader to a line; and a way to find the heaviest. */
#ifndef RBL_ANALYSIS_APP_FRAMES_H
#define RBL_ANALYSIS_APP_FRAMES_H

#include "base/hash_map.h"
#include "profile/code_origin.h"

/* Each is a stack's innermost frame of its sort, or 0. */
typedef struct {
    rbl_frame_id app;    /* in the app's own code */
    rbl_frame_id method; /* of a Ruby or C method, so neither native nor made up */
} rbl_whereabouts;

/* Zeroed at first; its holder frees it with rbl_places_free. */
typedef struct {
    RBL_VEC(rbl_party) parties;      /* by function */
    RBL_VEC(rbl_whereabouts) stacks; /* by stack */
} rbl_places;

/* `tables` must not grow while the places are in use. False when memory runs out. */
bool rbl_places_find(rbl_places *places, const rbl_tables *tables);
void rbl_places_free(rbl_places *places);

/* Core methods move between C and Ruby from one version to the next, so those in Ruby do not count either. */
bool rbl_is_ruby_method(const rbl_tables *tables, rbl_function_id function);

typedef struct {
    uint64_t key;
    int64_t weight;
} rbl_vote;

/* Sums weights by key. Zeroed at first. Running out of memory sets `failed`. */
typedef struct {
    rbl_map index;
    RBL_VEC(rbl_vote) votes;
    bool failed;
} rbl_ballot;

void rbl_ballot_add(rbl_ballot *ballot, uint64_t key, int64_t weight);

/* Returns the heaviest, which is zero if there is none, and empties the ballot. */
rbl_vote rbl_ballot_close(rbl_ballot *ballot);

#endif
