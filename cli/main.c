#include <stdio.h>
#include <unistd.h>

#include "base/help.h"
#include "base/log.h"
#include "base/paths.h"
#include "cli/commands.h"

/* The daemons are executables of their own, so that they do not carry the viewers' libraries. */
static const struct command {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
    const char *executable;
} commands[] = {
    {"run", "monitor a program, alone or behind srun or mpirun", .run = command_run},
    {"attach", "sample a Slurm job that is already running", .run = command_attach},
    {"serve", "run an aggregator, for agents and viewers to connect to", .executable = "perfweir-aggregator"},
    {"agent", "stream profilers' files or running processes to an aggregator", .executable = "perfweir-agent"},
    {"report", "say where the time went, in a job or in profilers' files", .run = command_report},
    {"top", "watch and explore a job in the terminal", .run = command_top},
    {"web", "serve a job as a live page, and to Prometheus", .run = command_web},
    {"tail", "print a running job's last minute, or its findings, as it goes", .run = command_tail},
    {"compare", "set runs, or stretches of one, against each other", .run = command_compare},
    {"jobs", "list live and finished jobs", .run = command_jobs},
    {"doctor", "say what works on this machine, and how to mend the rest", .run = command_doctor},
};

static const struct command_spec program = {
    .about =
        "Shows where a running HPC job spends its time, who is holding it up, and which GPU cache channels are hot.",
    .examples = {{"perfweir run -- ./app", "on one machine; the report comes at the end"},
                 {"srun perfweir run -- ./app", "on a cluster"},
                 {"perfweir top --job 81723", "meanwhile, from a login node"},
                 {"perfweir report results.csv", "a file from rocprof, MAQAO, VTune or perf"},
                 {"perfweir compare before/ after/", "what became faster or slower"}},
};

static bool print_help(const char *form)
{
    struct help_topic topics[COUNT_OF(commands)];
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        topics[i] = (struct help_topic){commands[i].name, commands[i].summary};
    return help_print(form, &program, topics, COUNT_OF(topics));
}

static int start(const struct command *command, int argc, char **argv)
{
    if (command->run)
        return command->run(argc, argv);
    char path[PATH_MAX] = "";
    if (path_beside_executable(path, command->executable)) {
        argv[0] = path;
        execv(path, argv);
    }
    log_say("cannot start %s: %m; it must be installed beside perfweir", *path ? path : command->executable);
    return EXIT_FAILED;
}

int main(int argc, char **argv)
{
    if (argc < 2) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        print_help(NULL);
        return EXIT_USAGE;
    }
    struct text word = text_of(argv[1]);
    if (text_is(word, "--version")) {
        puts("perfweir " PERFWEIR_VERSION);
        return EXIT_DONE;
    }
    if (text_is(word, "help") || text_is(word, "--help") || text_is(word, "-h")) {
        if (argc > 2 && argv[2][0] != '-')
            return main(3, (char *[]){argv[0], argv[2], "--help", NULL});
        print_help(NULL);
        return EXIT_DONE;
    }
    if (text_starts_with(word, "--help=") && print_help(strchr(argv[1], '=') + 1))
        return EXIT_DONE;
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (text_is(word, commands[i].name))
            return start(&commands[i], argc - 1, argv + 1);
    log_say("there is no command '%s'; see 'perfweir --help'", argv[1]);
    return EXIT_USAGE;
}
