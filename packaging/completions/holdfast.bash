# shellcheck shell=bash
# Completion of holdfast for bash, with bash-completion.

# Sets operands, subcommands and options. Each option maps to the kind of its value.
_holdfast_look_up() {
    case $1 in
    # @BASH@
    esac
}

_holdfast_offer() {
    mapfile -t COMPREPLY < <(compgen "$@" -- "$cur")
}

_holdfast_value() {
    case $1 in
    choice*) _holdfast_offer -W "${1#choice}" ;;
    folder) _filedir -d ;;
    path) _filedir ;;
    variable) _holdfast_offer -e ;;
    esac
}

# Completes from words[$1] on as a command line of its own. bash counts differently: it also
# splits words at = and :.
_holdfast_command_line() {
    local wanted seen='' offset=0
    printf -v wanted %s "${words[@]:0:$1}"
    while ((${#seen} < ${#wanted} && offset < COMP_CWORD)); do
        seen+=${COMP_WORDS[offset++]}
    done
    _command_offset "$offset"
}

_holdfast_operand() {
    case $operands in
    subcommand) _holdfast_offer -W "$subcommands" ;;
    command_line) _holdfast_command_line "$cword" ;;
    file) _filedir ;;
    id*) _holdfast_offer -W "$(holdfast ls 2>/dev/null | awk '!/^(ID|NAME) / { print $1 }')" ;;
    esac
}

_holdfast() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split operands subcommands name='' at
    local -A options
    _init_completion -s -n : || return
    _holdfast_look_up ''
    for ((at = 1; at < cword; at++)); do
        case $operands:${words[at]} in
        command_line:--) _holdfast_command_line $((at + 1)) ;;
        command_line:[!-]*) _holdfast_command_line "$at" ;;
        id_and_paths:-- | file:--) _filedir ;;
        *:--) ;;
        *:-*)
            [[ ${options[${words[at]}]:-none} == none ]] || ((at++))
            continue
            ;;
        subcommand:*)
            [[ " $subcommands " == *" ${words[at]} "* ]] || return
            name+=${name:+ }${words[at]}
            _holdfast_look_up "$name"
            continue
            ;;
        *) continue ;;
        esac
        return
    done
    if [[ $prev == -* && ${options[$prev]:-none} != none ]]; then
        _holdfast_value "${options[$prev]}"
    elif [[ $cur == -* || $operands == none ]]; then
        _holdfast_offer -W "${!options[*]}"
    else
        _holdfast_operand
    fi
}

complete -F _holdfast holdfast
