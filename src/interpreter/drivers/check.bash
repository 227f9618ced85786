# shellcheck shell=bash
# The code check for bash: a guard rail that reads a cell's words. The sandbox is the boundary.
#
# The build puts driver.bash after this file. Cells share one shell with both, hence the prefix on
# every global name. The lexer's state is in the locals of _hf_check, which its callees see.

_hf_folders=(/tmp /var/tmp /workspace /output /input "$PWD" "${HOME-}" "${TMPDIR-}"
    /dev/{null,zero,shm,fd,stdin,stdout,stderr,tty,random,urandom}
    "${HOLDFAST_INPUT-}" "${HOLDFAST_OUTPUT-}" "${HOLDFAST_WORKSPACE-}")
_hf_credential_files='/(\.(ssh|aws|azure|gnupg|kube|netrc|npmrc|pypirc|pgpass|git-credentials|env)'
_hf_credential_files+='|\.env\.local|\.docker/config\.json|\.config/(gcloud|gh)'
_hf_credential_files+='|id_(rsa|ecdsa|ed25519)|etc/g?shadow|proc/self/environ)/'
_hf_secret_names='_(TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS|API_?KEY|ACCESS_KEY|PRIVATE_KEY)_'
_hf_unknown=$'\xe2\x80\xa6' # an ellipsis, for a part of a word that is only known when it runs
_hf_denied=() _hf_granted=() _hf_findings=()

# The rules.

_hf_report() {
    local finding="$1 $word_line ${2:0:200}"
    finding=${finding//$'\n'/ }
    if [[ ! ${reported[$finding]-} ]] && ((${#_hf_findings[@]} < 256)); then
        reported[$finding]=1
        _hf_findings+=("$finding")
    fi
}

_hf_is_own_path() {
    local rest=$1/ whole='' part folder
    [[ $rest == \~/* ]] && rest=${HOME-}${rest:1}
    [[ $rest == /* ]] || rest=$PWD/$rest
    while [[ $rest ]]; do
        part=${rest%%/*} rest=${rest#*/}
        case $part in
        '' | .) ;;
        ..) whole=${whole%/*} ;;
        *) whole+=/$part ;;
        esac
    done
    for folder in "${_hf_folders[@]}" "${_hf_granted[@]}"; do
        [[ $folder && $whole/ == "${folder%/}"/* ]] && return 0
    done
    return 1
}

_hf_check_path() {
    [[ $1 == *[./_]* && $1 != *://* ]] || return 0
    if [[ /$1/ =~ $_hf_credential_files ]]; then
        _hf_report credential "uses $1, which holds credentials"
    fi
    case $1 in
    /dev/tcp/* | /dev/udp/*) _hf_report network "connects to $1" ;;
    "$_hf_unknown"*) ;;
    /* | *..*) _hf_is_own_path "$1" || _hf_report file "uses $1, outside the sandbox's folders" ;;
    esac
}

_hf_check_variable() {
    if [[ _${1}_ =~ $_hf_secret_names && ! ${strings[$1]+set} ]]; then
        _hf_report credential "reads the variable $1"
    fi
}

_hf_check_program() {
    local denied
    program=${word##*/} operands=0
    for denied in "${_hf_denied[@]}"; do
        [[ $program == "$denied" ]] && _hf_report import "runs $program, which the policy denies"
    done
    case $program in
    source | . | enable) _hf_report import "$program loads code that the check cannot read" ;;
    eval | sh | bash | dash | zsh | ksh) _hf_report shell "$program runs a shell command" ;;
    "$_hf_unknown") _hf_report shell "runs a command whose name is computed" ;;
    curl | wget | nc | ncat | socat | ssh | scp | sftp | ftp | telnet | ping | dig | nslookup)
        _hf_report network "$program uses the network"
        ;;
    sudo | su | doas | pkexec | chroot | nsenter | unshare | setcap | setpriv | mount)
        _hf_report privilege "$program changes privileges"
        ;;
    nohup | setsid | coproc | disown) _hf_report process "$program starts a background process" ;;
    esac
    case $program in
    # What follows these is a command again.
    '!' | '{' | if | then | elif | else | while | until | do | time | coproc | builtin | command | \
        exec | env | nice | nohup | setsid | stdbuf | sudo | doas | timeout | xargs) program='' ;;
    esac
}

_hf_check_operand() {
    [[ $word == -* ]] || ((++operands))
    case $program:$operands:$word in
    function:1:*) program='' ;;
    case:2:in) in_pattern=1 program='' ;;
    find:*:-exec | find:*:-execdir) program='' ;;
    chmod:1:*[+=]*s* | chmod:1:[2-7][0-7][0-7][0-7])
        _hf_report privilege "chmod sets the setuid or setgid bit"
        ;;
    git:1:clone | git:1:fetch | git:1:pull | git:1:push | pip:1:install | pip3:1:install | \
        npm:1:install) _hf_report network "$program $word uses the network" ;;
    printenv:*:[A-Za-z]*) _hf_check_variable "$word" ;;
    export:* | local:* | declare:* | readonly:*) _hf_learn_assignment ;;
    # These take text, or first a pattern, which may only look like a path.
    echo:* | printf:* | tr:* | expr:* | case:* | basename:* | dirname:* | ::*) ;;
    grep:[01]:* | sed:[01]:* | awk:[01]:* | jq:[01]:* | cut:*:/) ;;
    *) _hf_check_path "${word#*=}" ;;
    esac
}

_hf_learn_assignment() {
    [[ $word =~ ^([A-Za-z_][A-Za-z_0-9]*)(\[.*\])?\+?=(.*) ]] || return 1
    strings[${BASH_REMATCH[1]}]=${BASH_REMATCH[3]}
}

_hf_end_word() {
    [[ $in_word ]] || return 0
    if [[ $redirection == '<<' || $redirection == '<<-' ]]; then
        documents+=("$word") document_is_quoted+=("$quoted") document_operator+=("$redirection")
    elif [[ $redirection ]]; then
        [[ $redirection == '<<<' ]] || _hf_check_path "$word"
    elif [[ $in_pattern ]]; then
        [[ $word == 'esac' ]] && in_pattern=''
    elif [[ $program == '[[' ]]; then
        [[ $word == ']]' ]] && program=:
    elif [[ $program ]]; then
        _hf_check_operand
    elif [[ $word == -[vV] ]]; then
        program=: # `command -v curl` only looks
    elif [[ $word != [-0-9]* ]] && ! _hf_learn_assignment; then
        _hf_check_program
    fi
    word='' in_word='' quoted='' redirection=''
}

# The lexer. Bash copies a string to look at any part of it, so `rest` holds only the next few
# hundred bytes, and a word is cut short. That keeps the time linear.

_hf_refill() {
    local more
    if ((${#rest} < 128)); then
        IFS= builtin read -r -N 256 more
        rest+=$more
    fi
    [[ $rest ]]
}

# Passes over $1 bytes, and adds $2 to the word.
_hf_take() {
    local newlines=${rest:0:$1}
    [[ $in_word ]] || word_line=$line in_word=1
    newlines=${newlines//[!$'\n']/}
    ((line += ${#newlines}, ${#word} < 1024)) && word+=$2
    rest=${rest:$1}
}

# Adds everything up to one of the bytes in the pattern $1, and at least one byte.
_hf_take_until() {
    local text=${rest:1}
    # shellcheck disable=SC2295 # it is meant as a pattern
    text=${rest:0:1}${text%%$1*}
    _hf_take "${#text}" "$text"
}

# Sets `text` to the start of the line's remainder, and stops before the line end.
_hf_skip_line() {
    text=${rest%%$'\n'*}
    while [[ $rest != *$'\n'* ]]; do
        rest=''
        _hf_refill || return 0
        ((${#text} < 1024)) && text+=${rest%%$'\n'*}
    done
    rest=$'\n'${rest#*$'\n'}
}

# Enters the state $2 after $1 bytes. A state is named by what ends it.
_hf_enter() {
    _hf_take "$1" ''
    outer_states[++depth]=$state state=$2 quoted=1
}

_hf_leave() {
    rest=${rest:$1} state=${outer_states[depth--]}
}

# Commands within a word or a command, which goes on after them.
_hf_enter_commands() {
    _hf_enter "$1" "$2"
    outer_words[depth]=$word outer_programs[depth]=$program outer_operands[depth]=$operands
    outer_redirections[depth]=$redirection outer_patterns[depth]=$in_pattern
    word='' in_word='' quoted='' program=${3-} redirection='' in_pattern=''
}

_hf_leave_commands() {
    _hf_end_word
    word=${outer_words[depth]}$_hf_unknown in_word=1 program=${outer_programs[depth]}
    operands=${outer_operands[depth]} redirection=${outer_redirections[depth]}
    in_pattern=${outer_patterns[depth]}
    _hf_leave 1
}

_hf_lex_variable() {
    local whole=${BASH_REMATCH[0]} name=${BASH_REMATCH[1]} value=$_hf_unknown
    case $name in
    HOME | PWD | TMPDIR | HOLDFAST_*) value=${!name:-$value} ;;
    esac
    _hf_take "${#whole}" "${strings[$name]-$value}"
    _hf_check_variable "$name"
    [[ $whole == "\${"* ]] && _hf_enter 0 '}'
}

# What means the same in and out of double quotes. Fails if there is none of it here.
_hf_lex_expansion() {
    case $rest in
    \\$'\n'*) rest=${rest:2} line=$((line + 1)) ;;
    \\*) _hf_take 2 "${rest:1:1}" && quoted=1 ;;
    \$\(\(*) _hf_take 1 "$_hf_unknown" && _hf_enter 1 sum && _hf_enter 1 sum ;;
    \$\(*) _hf_enter_commands 2 ')' ;;
    \`*) _hf_enter_commands 1 '`' ;;
    \$*)
        if [[ $rest =~ ^\$\{?[#!]?([A-Za-z_][A-Za-z_0-9]*) ]]; then
            _hf_lex_variable
        elif [[ $rest == \$\{* ]]; then
            _hf_take 1 "$_hf_unknown" && _hf_enter 1 '}'
        elif [[ $rest == \$[0-9@*#?\$!-]* ]]; then
            _hf_take 2 "$_hf_unknown"
        else
            _hf_take 1 '$'
        fi
        ;;
    *) return 1 ;;
    esac
    return 0
}

_hf_lex_quoted() {
    case $state:$rest in
    \':\'* | \$\':\'* | \":\"* | \}:\}* | sum:\)*) _hf_leave 1 ;;
    \':*) _hf_take_until "[']" ;;
    \$\':\\*) _hf_take 2 "${rest:1:1}" ;;
    \$\':*) _hf_take_until "[\\\\']" ;;
    \}:[\"\']*) _hf_enter 1 "${rest:0:1}" ;;
    sum:\(*) _hf_enter 1 sum ;;
    *) _hf_lex_expansion || _hf_take_until $'[\\\\$`"\'(){}]' ;;
    esac
}

# One line of a here-document, or one step in a line that has expansions.
_hf_lex_document() {
    local text=${rest:1} operator=${document_operator[document]}
    if [[ $rest != $'\n'* ]]; then
        if [[ ${document_is_quoted[document]} ]]; then
            _hf_skip_line
        else
            word='' in_word=''
            _hf_lex_expansion || _hf_take_until $'[\\\\$`\n]'
        fi
        return
    fi
    rest=$text line=$((line + 1)) text=${text%%$'\n'*}
    [[ $operator == '<<-' ]] && text=${text#"${text%%[!$'\t']*}"}
    if [[ $text == "${documents[document]}" ]]; then
        _hf_skip_line
        word='' in_word='' quoted=''
        ((++document < ${#documents[@]})) || _hf_leave 0
    fi
}

_hf_lex_line_end() {
    [[ $program == '[[' ]] || program=''
    if ((document < ${#documents[@]})) && [[ ${outer_states[depth]-} != document ]]; then
        _hf_enter 0 document
    else
        rest=${rest:1} line=$((line + 1))
    fi
}

_hf_lex_parenthesis() {
    if [[ $in_pattern ]]; then
        [[ $rest == \)* ]] && in_pattern=''
        rest=${rest:1}
    elif [[ $rest == \(\(* ]]; then
        program=:
        _hf_enter 1 sum && _hf_enter 1 sum
    elif [[ $rest == \(* ]]; then
        program=:
        _hf_enter_commands 1 ')'
    elif [[ $state == ')' ]]; then
        _hf_leave_commands
    else
        rest=${rest:1}
    fi
}

_hf_lex_operator() {
    local operator=${rest:0:1}
    [[ $rest =~ ^(\<\<[-\<]?|\&?\>\>?|[\<\>]\&|\>\||\<\>|\&\&|\|[|\&]|\;\;?\&|\;\;) ]] &&
        operator=${BASH_REMATCH[0]}
    rest=${rest:${#operator}} word_line=$line
    [[ $program == '[[' ]] && return
    case $operator in
    *[\<\>]*) redirection=$operator ;;
    \;?*) in_pattern=1 program='' ;;
    \&) _hf_report process "& starts a background process" ;&
    *) program='' ;;
    esac
}

_hf_lex_commands() {
    local text
    case $rest in
    [$' \t']*) _hf_end_word && rest=${rest#"${rest%%[!$' \t']*}"} ;;
    $'\n'*) _hf_end_word && _hf_lex_line_end ;;
    [\<\>]\(*) _hf_enter_commands 2 ')' ;;
    \(\)*) word='' in_word='' program='' rest=${rest:2} ;; # a function's name, or an empty array
    =\(*) _hf_take 1 = && _hf_enter_commands 1 ')' '[[' ;; # an array's words are no commands
    [\(\)]*) _hf_end_word && _hf_lex_parenthesis ;;
    [\;\&\|\<\>]*) _hf_end_word && _hf_lex_operator ;;
    [\"\']*) _hf_enter 1 "${rest:0:1}" ;;
    \$\'*) _hf_enter 2 "\$'" ;;
    \#*) if [[ $in_word ]]; then _hf_take 1 '#'; else _hf_skip_line; fi ;;
    *)
        if [[ $state == '`' && $rest == \`* ]]; then
            _hf_leave_commands
        else
            _hf_lex_expansion || _hf_take_until $'[ \t\n\\\\$`"\'();&|<>=]'
        fi
        ;;
    esac
}

# Reads the code on stdin, and sets _hf_findings: "KIND LINE DETAIL" each. Fails if interrupted.
_hf_check() {
    local LC_ALL=C rest='' state=commands depth=0 line=1 word_line=1 document=0 operands=0
    local word='' in_word='' quoted='' program='' redirection='' in_pattern=''
    local -a outer_{states,words,programs,operands,redirections,patterns}
    local -a documents=() document_is_quoted=() document_operator=()
    local -A strings=() reported=()
    _hf_findings=()
    while _hf_refill; do
        [[ ${_hf_stop-} ]] && return 1
        case $state in
        commands | ')' | '`') _hf_lex_commands ;;
        document) _hf_lex_document ;;
        *) _hf_lex_quoted ;;
        esac
    done
    if [[ $state != commands && $state != document ]]; then
        _hf_report shell "the check cannot read past an unclosed quote or bracket"
    fi
    return 0
}
