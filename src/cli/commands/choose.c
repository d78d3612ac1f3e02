#include "cli/command.h"
#include "server/handover.h"

#include <stdio.h>
#include <stdlib.h>

static const char help[] =
    "usage: paddock choose apache|paddock zoo.cfg\n"
    "\n"
    "Says which data a stopped server goes on from, when Apache ZooKeeper has run since Paddock did.\n"
    "Make the same choice on every member.\n"
    "\n"
    "  apache   take version-2 over again; Paddock's data is kept as a backup in dataDir\n"
    "  paddock  serve Paddock's data, without what Apache wrote since\n"
    "\n"
    "Neither changes Apache's files.\n";

static int choose(const struct config *config, bool apache, struct error *err)
{
    struct data data;
    if (data_open(config, &data, err)) {
        return err->code;
    }
    char *saved = NULL;
    int rc =
        apache ? handover_choose_apache(config, &data, &saved, err) : handover_choose_paddock(config, err);
    if (rc == 0 && saved) {
        printf("Kept Paddock's data as the backup %s.\n", saved);
    }
    if (rc == 0) {
        printf("At its next start this server goes on from %s data.\n", apache ? "Apache's" : "Paddock's");
    }
    free(saved);
    data_close(&data);
    return rc;
}

static int run(int argc, char **argv)
{
    if (argc != 3 || (strcmp(argv[1], "apache") != 0 && strcmp(argv[1], "paddock") != 0)) {
        (void)fputs(help, stderr);
        return EXIT_USAGE;
    }
    struct error err;
    struct config *config = config_load(argv[2], &err);
    if (config == NULL) {
        (void)fprintf(stderr, "paddock choose: %s\n", err.text);
        return EXIT_BAD_CONFIG;
    }
    int rc = choose(config, strcmp(argv[1], "apache") == 0, &err);
    if (rc != 0) {
        (void)fprintf(stderr, "paddock choose: %s\n", err.text);
    }
    config_free(config);
    return rc == 0 ? 0 : EXIT_BAD_FOLDER;
}

const struct command command_choose = {"choose", "say whether Apache's data or Paddock's is current", help,
                                       run};
