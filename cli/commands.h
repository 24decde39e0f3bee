/* The commands of the `perfweir` executable. Each gets argv from its own name on, and returns the exit status. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

int command_attach(int argc, char **argv);
int command_compare(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_jobs(int argc, char **argv);
int command_report(int argc, char **argv);
int command_run(int argc, char **argv);
int command_tail(int argc, char **argv);
int command_top(int argc, char **argv);
int command_web(int argc, char **argv);

#endif
