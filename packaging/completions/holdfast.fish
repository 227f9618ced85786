# Completion of holdfast for fish.

# Takes a command's name, the kind of its operands, and its flags that have a value.
function __holdfast_define --argument-names name
    set -g __holdfast_row_(string escape --style=var -- "_$name") $argv[2..-1]
end

# Prints a line each: the command that is being typed, what comes next (options, value or rest), the
# kind of its operands, and the words after its options.
function __holdfast_read
    set -l words (commandline -opc)[2..-1]
    set -l name ''
    set -l next options
    set -l row $__holdfast_row___
    while set -q words[1]
        set -l word $words[1]
        if test $next = value
            set next options
        else if test "$word" = --
            set -e words[1]
            set next rest
            break
        else if contains -- $word $row[2..-1]
            set next value
        else if string match -q -- '-*' $word
            true
        else if test "$row[1]" = command_line
            set next rest
            break
        else if test "$row[1]" = subcommand
            set name (string trim -- "$name $word")
            set -l variable __holdfast_row_(string escape --style=var -- "_$name")
            set row $$variable
        end
        set -e words[1]
    end
    printf '%s\n' $name $next "$row[1]" (string escape -- $words)
end

function __holdfast_takes_options --argument-names name
    set -l place (__holdfast_read)
    test "$place[1]" = "$name" -a $place[2] != rest
end

function __holdfast_operands
    set -l place (__holdfast_read)
    set -l typed (commandline -ct)
    if test $place[2] = options; and string match -q -- '-*' $typed
        return
    end
    switch $place[2]:$place[3]
        case options:command_line rest:command_line
            complete -C (string join -- ' ' $place[4..-1] "$typed")
        case options:file rest:file rest:id_and_paths
            __fish_complete_path $typed
        case options:id options:id_and_paths
            holdfast ls 2>/dev/null | string match -rv '^(ID |NAME |$)' | string replace -r ' .*' ''
    end
end

complete -c holdfast -f -a '(__holdfast_operands)'

# @FISH@
