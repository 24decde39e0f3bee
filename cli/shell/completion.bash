# shellcheck shell=bash
# Completion of perfweir for bash. The executable lists its own commands and options.

_perfweir() {
    local current=$2 previous=$3 place name takes candidates=() command=()
    ((COMP_CWORD > 1)) && command=("${COMP_WORDS[1]}")
    [[ $current == = ]] && current=
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}

    # What follows -- is the user's own program.
    for ((place = 2; place < COMP_CWORD; place++)); do
        [[ ${COMP_WORDS[place]} == -- ]] || continue
        ((place + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$current")
        return 0
    done

    while IFS=$'\t' read -r name takes _; do
        if [[ $name == "$previous" && $takes != - ]]; then
            candidates=()
            [[ $takes == [a-z]*\|* ]] && IFS='|' read -ra candidates <<<"$takes"
            break
        fi
        [[ $current == -* || $name != -* ]] && candidates+=("$name")
    done < <("${1/#\~/$HOME}" "${command[@]}" --help=words 2>/dev/null)
    mapfile -t COMPREPLY < <(compgen -W "${candidates[*]}" -- "$current")
}

complete -o default -F _perfweir perfweir
