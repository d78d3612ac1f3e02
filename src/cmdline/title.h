/* The command line that `ps` shows to every user of the machine. The commands work on a copy of it, so
 * changing what is shown leaves their arguments whole. */
#pragma once

/* Gives the copy, which lasts as long as the process. Call it first, and once. */
char **title_prepare(int argc, char **argv);

/* Shows x's from `secret`, which points into an argument, to that argument's end. */
void title_mask(const char *secret);
/* Shows nothing after this argument. */
void title_end_after(const char *argument);
/* Shows `name` in place of the program's name and all the arguments. */
void title_replace(const char *name);
