/* Each command takes its own name as argv[0], and returns the exit status. */
#pragma once

int command_dump(int argc, char **argv);
int command_run(int argc, char **argv);
int command_show(int argc, char **argv);
int command_watch(int argc, char **argv);
