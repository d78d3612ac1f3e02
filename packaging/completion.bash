# shellcheck shell=bash
# Completes paddock and paddock-sale from their own --help, so it cannot fall behind. Otherwise file names.
_paddock() {
    local program=${1/#\~/$HOME} typed=$2 words=
    if [[ $typed = -* ]]; then
        words=$("$program" "${COMP_WORDS[@]:1:COMP_CWORD > 1}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]*')
        words+=" --help"
    elif [ "$COMP_CWORD" = 1 ]; then
        words=$("$program" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z-]*\) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$typed" | sort -u)
}
complete -o default -F _paddock paddock paddock-sale
