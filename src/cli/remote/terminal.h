/* Full-screen output and unbuffered keys. There is one terminal, so its state is global. */
#ifndef RBL_CLI_REMOTE_TERMINAL_H
#define RBL_CLI_REMOTE_TERMINAL_H

#include "base/common.h"

/* Key codes above those of all bytes. */
enum { RBL_KEY_UP = 256, RBL_KEY_DOWN, RBL_KEY_SUSPEND, RBL_KEY_END_OF_INPUT };

/* False unless stdin and stdout are a terminal that can do this, and we are in its foreground. */
bool rbl_terminal_enter(void);

/* Restores the terminal's screen and settings. */
void rbl_terminal_leave(void);

/* Does what Ctrl-Z does, and enters again when we are continued. */
bool rbl_terminal_suspend(void);

size_t rbl_terminal_rows(void);

/* Replaces the screen's contents. Lines that are too long are cut. */
void rbl_terminal_draw(rbl_text lines);

/* Call when stdin is readable. 0 for a key that has no meaning here. */
int rbl_terminal_key(void);

#endif
