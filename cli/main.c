#include <stdio.h>
#include <unistd.h>

#include "base/log.h"
#include "base/paths.h"
#include "cli/commands.h"
#include "cli/options.h"

static const struct command_spec program = {
    .about =
        "Shows where a running HPC job spends its time, who is holding it up, and which GPU cache channels are hot.",
    .examples = {{"perfweir run -- ./app", "on one machine; the report comes at the end"},
                 {"srun perfweir run -- ./app", "on a cluster"},
                 {"perfweir top --job 81723", "meanwhile, from a login node"},
                 {"perfweir report results.csv", "a file from rocprof, MAQAO, VTune or perf"},
                 {"perfweir compare before/ after/", "what became faster or slower"}},
};

static int start(const struct command *command, char **argv)
{
    char path[PATH_MAX] = "";
    if (path_beside_executable(path, command->executable)) {
        /* Drop the command's name for a daemon, which has only one. */
        argv += strcmp(command->executable, VIEWER_EXECUTABLE) != 0;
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
        help_print(NULL, &program);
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
        help_print(NULL, &program);
        return EXIT_DONE;
    }
    if (text_starts_with(word, "--help=") && help_print(strchr(argv[1], '=') + 1, &program))
        return EXIT_DONE;
    const struct command *command = command_find(argv[1]);
    if (command)
        return command->executable ? start(command, argv) : command_run(argc - 1, argv + 1);
    log_say("there is no command '%s'; see 'perfweir --help'", argv[1]);
    return EXIT_USAGE;
}
