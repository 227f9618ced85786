"""The check before `holdfast eval`."""

import pytest
from evaluating import LANGUAGES, Notebook, evaluate
from harness import NOTHING_RAN, user_only

pytestmark = user_only

# Each sample follows such a line, so that it does not run even if the check misses it.
STOP = {"python": "raise SystemExit", "javascript": "process.exit(0);", "bash": "exit 0"}

# Code, and the kinds that are found in it.
SAMPLES = {
    "python": [
        ('__import__("o" + "s")', "import"),
        ('import importlib as i; i.import_module("subprocess")', "import"),
        ("__import__(name)", "import"),
        ("import banned.part", "import"),
        ("from partly import banned", "import"),
        ("exec(text)", "import"),
        ("exec('import os; os.fork()')", "import process"),
        ("import os as o; o.system('ls')", "import shell"),
        ("from os import system as run; run('ls')", "import shell"),
        ("from os import *; popen('ls')", "import shell"),
        ("getattr(__import__('os'), 'system')('ls')", "import shell"),
        ("subprocess.run('ls', shell=True)", "shell"),
        ("subprocess.run(['sudo', 'ls'])", "process privilege"),
        ("import multiprocessing as mp; mp.Pool()", "process"),
        ("open('/tmp/../srv/a')", "file"),
        ("name = '/srv'; open(f'{name}/{other}')", "file"),
        ("from pathlib import Path; (Path.home() / '.ssh' / 'key').read_text()", "credential"),
        ("os.environ['API_TOKEN']", "credential"),
        ("import requests; requests.get(url)", "network"),
        ("pd.read_csv('https://data.test/a.csv')", "network"),
        ("os.setuid(0)", "privilege"),
        ("os.chmod('a', 0o4755)", "privilege"),
        ("# import os\nprint('import os', '/etc/shadow', 'https://a.test')", ""),
        ("import bannedx, partly; requests = {}; requests.get('/a')", ""),
        ("open('a/../b'); open('/output/a'); open('/usr/share/a'); open(name + '/a')", ""),
        (
            "df.eval('a'); df.to_csv('a.csv', sep='/'); 'a/b'.split('/'); os.getenv('MAX_TOKENS')",
            "",
        ),
        ("source = 'exec(source)'; exec(source)", "import"),
    ],
    "javascript": [
        ("require('node:child_process')", "import"),
        ("await import(`banned/part`)", "import"),
        ("require(name)", "import"),
        ("eval(text)", "import"),
        ("const {execSync: run} = require('child_process'); run('ls')", "import shell"),
        ("import * as c from 'child_process'; c['spawn']('sudo', [])", "import process privilege"),
        ("(await import('child_process')).exec('ls')", "import shell"),
        ("const load = require; load('fs').readFileSync('/tmp/../srv/a')", "file"),
        ("import {readFile} from 'fs/promises'; readFile(path.join(home, '.aws'))", "credential"),
        ("const {API_TOKEN} = process.env", "credential"),
        ("`a ${globalThis.fetch(url)} b`", "network"),
        ("if (a) /'/.test(b); fetch(url) // '", "network"),
        ("process.setuid(0)", "privilege"),
        ("// require('child_process')\n/* fetch(a) */ log('fetch(a)', `eval(a)`, /eval(a)/)", ""),
        ("/a/.exec(b); api.fetch(a); class A { fetch(a) {} }; a / b / 2; app.get('/a')", ""),
        ("fs.writeFileSync('/output/a', '/srv'); fs.readFileSync('/usr/share/a')", ""),
        ("'unclosed", "import"),
    ],
    "bash": [
        ("source ./a.sh", "import"),
        ("/bin/banned a", "import"),
        ('eval "$text"', "shell"),
        ("cat a | sh", "shell"),
        ("$program a", "shell"),
        ("place=/tmp/../srv; ls $place/a", "file"),
        ("echo a >/srv/a", "file"),
        ('echo "$(A=1 timeout 5 c"ur"l a.test)"', "network"),
        ("cat <<END\n`wget a.test`\nEND", "network"),
        ("cat ~/.ssh/key", "credential"),
        ('echo "${API_TOKEN:-none}"', "credential"),
        ("sleep 1 &", "process"),
        ("if true; then sudo ls; fi", "privilege"),
        ("f() { chmod u+s a; }", "privilege"),
        ("# sudo ls\necho 'sudo $(curl)' /etc/shadow a#b 2>&1 && command -v curl &>/dev/null", ""),
        ("cat <<-'END' >a\nsudo $(curl) '\n\tEND\nls /output /usr/share", ""),
        ("case $a in su | sh) ;; (curl) ls ;; esac; list=(su sh); ((a = 1 << 2 & 3))", ""),
        ("sed /a/d b | cut -d / -f 1; [[ $a < /b && $c ]]; for su in a; do :; done", ""),
        ("echo 'unclosed", "shell"),
    ],
}


def kinds(result):
    return {finding["kind"] for finding in result.findings}


@pytest.mark.parametrize("language", LANGUAGES)
def test_what_is_found(caller, language):
    denied = ("--deny-import", "banned", "--deny-import", "partly.banned")
    notebook = Notebook(caller, language, "--check", "reject", "--read", "/usr/share", *denied)
    wrong = []
    for code, expected in SAMPLES[language]:
        result = notebook.run(f"{STOP[language]}\n{code}")
        status = "rejected" if expected else "completed"
        if (kinds(result), result.status) != (set(expected.split()), status):
            wrong.append((code, result.status, result.findings))
    assert wrong == []


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "print('ran')\n\nimport os"),
        ("javascript", "console.log(`ran`) /*\n*/\nrequire('child_process')"),
        ("bash", "echo \\\nran\neval :"),
    ],
)
def test_warn_reports_and_reject_refuses(caller, language, code):
    warned = evaluate(caller, code, "--lang", language)
    assert (warned.code, warned.stdout) == (0, "ran\n")
    assert [finding["line"] for finding in warned.findings] == [3]
    refused = evaluate(caller, code, "--lang", language, "--check", "reject")
    assert (refused.status, refused.cause, refused.code) == ("rejected", "policy", NOTHING_RAN)
    assert (refused.stdout, refused.findings) == ("", warned.findings)
    unchecked = evaluate(caller, code, "--lang", language, "--check", "off")
    assert (unchecked.stdout, unchecked.findings) == ("ran\n", [])


def test_an_alias_from_an_earlier_cell_is_followed(caller):
    notebook = Notebook(caller, "python")
    notebook.ok("from os import system as run")
    refused = notebook.run("run('true')", "--check", "reject")
    assert (kinds(refused), refused.status, refused.state_kept) == ({"shell"}, "rejected", True)
