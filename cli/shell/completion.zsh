#compdef perfweir
# Completion of perfweir for zsh. The executable lists its own commands and options.

local program=${~words[1]} name takes help
local -a specs

if ((CURRENT == 2)); then
    $program --help=words 2>/dev/null | while IFS=$'\t' read -r name takes help; do
        specs+=("$name:$help")
    done
    _describe command specs
    return
fi

$program $words[2] --help=words 2>/dev/null | while IFS=$'\t' read -r name takes help; do
    help=${help//[\[\]]/}
    case $takes in
    -) specs+=("${name}[$help]") ;;
    [a-z]*\|*) specs+=("$name=[$help]:choice:(${takes//|/ })") ;;
    DIR | FILE) specs+=("$name=[$help]:$takes:_files") ;;
    *) specs+=("$name=[$help]:${takes//:/\\:}: ") ;;
    esac
done
shift words
((CURRENT--))
_arguments -S $specs '*:file:_files'
