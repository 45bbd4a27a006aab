#include "record/line_shares.h"

/* At this many samples all counts are halved, so that a line that no longer runs is forgotten. */
enum { HALVE_AT = 128 };

#define FORGOTTEN_BELOW 0.5F

void rbl_line_shares_sample(rbl_line_shares *shares, rbl_stack_id stack) {
    rbl_line_shares before = *shares;
    float total = 0;
    for (size_t i = 0; i < RBL_SHARED_LINES; i++) total += before.lines[i].samples;
    float scale = total < HALVE_AT ? 1 : 0.5F;
    *shares = (rbl_line_shares){.lines[0].stack = stack};
    for (size_t i = 0, count = 1; i < RBL_SHARED_LINES; i++) {
        before.lines[i].samples *= scale;
        before.lines[i].ticks *= scale;
        if (before.lines[i].stack == stack) {
            shares->lines[0] = before.lines[i];
        } else if (count < RBL_SHARED_LINES && before.lines[i].samples >= FORGOTTEN_BELOW) {
            shares->lines[count++] = before.lines[i];
        }
    }
    shares->lines[0].samples++;
}

rbl_stack_id rbl_line_shares_next(const rbl_line_shares *shares) {
    float samples = 0;
    float ticks = 1;
    for (size_t i = 0; i < RBL_SHARED_LINES; i++) {
        samples += shares->lines[i].samples;
        ticks += shares->lines[i].ticks;
    }
    size_t best = 0;
    float most = 0;
    for (size_t i = 0; i < RBL_SHARED_LINES && shares->lines[i].stack; i++) {
        float owed = ticks * shares->lines[i].samples / samples - shares->lines[i].ticks;
        if (owed > most) best = i, most = owed;
    }
    return shares->lines[best].stack;
}

void rbl_line_shares_charge(rbl_line_shares *shares, rbl_stack_id stack, float ticks) {
    for (size_t i = 0; i < RBL_SHARED_LINES; i++) {
        if (shares->lines[i].stack == stack) shares->lines[i].ticks += ticks;
    }
}
