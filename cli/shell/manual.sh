#!/bin/sh
# usage: manual.sh PERFWEIR DIRECTORY
# Writes the manual pages, which the executable makes from its tables of options.
set -eu
perfweir=$(realpath "$1")
rm -rf "$2"
mkdir "$2"
"$perfweir" --help=man >"$2/perfweir.1"
for command in $("$perfweir" --help=words | cut -f 1 | grep -v '^-'); do
    "$perfweir" "$command" --help=man >"$2/perfweir-$command.1"
done
