/* Stands in for the header of macOS. */
#include "../darwin_stand_in.h"
