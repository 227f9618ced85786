"""
What each page's examples take for granted: files, servers and earlier runs. A reader's own programs,
such as agent.js, are small stand-ins. A scene also runs the examples that are not commands.
"""

import json
import shlex
import shutil
import subprocess

import registries
import serving
import tiny_system
from cloud import KEYS
from doc_examples import ROOT
from images import busybox, file, tar
from machine import PATIENCE, wait_until
from network import recorded
from package_registry import NPM, PIP
from test_browser import PACKAGES as BROWSER_CLIENTS
from test_library import SHIPPED, SONAME
from tiers import hide_kvm

TOKEN = "the-real-token-0123456789"
MAKEFILE = "all:\n\ttouch built\ntest report:\n\techo ok\n"
SALES = (ROOT / "examples/sales.csv").read_text()
FETCH = "fetch('{}').then(reply => process.exit(reply.status == 200 ? 0 : 1))"
SCENES = {}


def scene(page):
    """It gets the page's Reader, and `need`, which gives a fixture by its name."""
    return lambda function: SCENES.setdefault(page, function)


def with_an_api(reader, need):
    web = need("registry")
    for url in ("https://api.test/", "https://web.test/docs/", "https://api.test/builds/42/a"):
        web.files[url] = b"hello"
    reader.caller.env["API_TOKEN"] = TOKEN
    reader.files({"agent.js": FETCH.format("https://api.test/")})
    return web


def with_registries(reader, web):
    reader.caller.env |= {"PIP_INDEX_URL": PIP, "npm_config_registry": NPM}
    web.tarball("zod", "1.0.0")
    manifest = {"dependencies": {"zod": "1.0.0"}, "scripts": {"test": "zod"}}
    locked = web.packuments["zod"]["versions"]["1.0.0"]
    entry = {"version": "1.0.0", "resolved": locked["dist"]["tarball"], "bin": locked["bin"]}
    lock = {"lockfileVersion": 3, "packages": {"": manifest, "node_modules/zod": entry}}
    reader.files({"package.json": json.dumps(manifest), "package-lock.json": json.dumps(lock)})


def with_the_python_package(reader):
    shutil.copytree(ROOT / "python/holdfast", reader.caller.folder / "python/holdfast")
    reader.caller.env["PYTHONPATH"] = str(reader.caller.folder / "python")


def node(reader, packages, script, **variables):
    """On the host, and as the tests' own account, which can read the clone."""
    argv = ("node", "--input-type=module", "-e", script)
    env = {"PATH": reader.caller.env["PATH"], **variables}
    return subprocess.check_output(argv, cwd=packages.parent, env=env, text=True, timeout=PATIENCE)


def with_claude_code(reader, need):
    """Its own service is the tests' server, for which it has no key."""
    need("net")
    (program,) = need("packages").glob("node_modules/@anthropic-ai/claude-code-linux-*64/claude")
    reader.caller.link("~/bin/claude", program)
    reader.caller.env |= {
        "ANTHROPIC_BASE_URL": "https://other.test",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def claude_code_connects(reader):
    return "Status: ✔ Connected" in reader.do("claude mcp get holdfast")


@scene("README.md")
def readme(reader, need):
    reader.take("scripts/install")  # tests/packaging/test_install.py runs it
    web = with_an_api(reader, need)
    with_claude_code(reader, need)
    with_the_python_package(reader)
    for name in ("analyse.py", "call_api.py", "hog.py", "sales.csv"):
        reader.caller.write(f"examples/{name}", (ROOT / "examples" / name).read_text())
    reader.files({"~/.profile": ""})
    reader.read_on()
    assert web.heard[0].headers["Authorization"] == f"Bearer {TOKEN}"
    assert claude_code_connects(reader)


@scene("python/README.md")
def python_readme(reader, need):
    with_the_python_package(reader)
    assert reader.python(reader.take("price").text) == "42\n"


@scene("audit.md")
def audit(reader, need):
    reader.files({"Makefile": MAKEFILE})
    reader.do("holdfast run --task-id task-7 -- make")


@scene("browser.md")
def browser(reader, need):
    web = with_an_api(reader, need)
    command, connect = reader.take("holdfast browser"), reader.take("connectOverCDP")
    puppeteer, header = reader.take("puppeteer.connect"), reader.take("stand_ins")
    # One browser serves them all: --json has the address too, beside the stand-ins.
    words = (*shlex.split(command.text), "--json", "--secret", "API_TOKEN@api.test")
    job = reader.caller.spawn("env", *words).expect("\n")
    facts = json.loads(job.seen)
    reader.check(command, facts["address"] + "\n")
    script = f"""
        import {{ chromium }} from "playwright-core";
        import puppeteer from "puppeteer-core";
        const facts = {json.dumps(facts)}, address = facts.address;
        {{
            {puppeteer.text}
            const page = await browser.newPage();
            await page.goto("https://web.test/page");
            console.log(await page.title());
            await browser.disconnect();
        }}
        {connect.text}
        const context = await browser.newContext();
        {header.text}
        await (await context.newPage()).goto("https://api.test/page");
        await (await browser.newBrowserCDPSession()).send("Browser.close");
    """
    for host in ("api.test", "web.test"):
        web.files[f"https://{host}/page"] = (
            200,
            {"Content-Type": "text/html"},
            b"<title>Hi</title>",
        )
    assert node(reader, BROWSER_CLIENTS, script) == "Hi\n" and job.finish().code == 0
    heard = web.heard[web.urls().index("https://api.test/page")]
    assert heard.headers["Authorization"] == f"Bearer {TOKEN}"


def signed_by_curl(service, method, url):
    """A Python program that makes this request with the keys of its environment."""
    keys = '"$AWS_ACCESS_KEY_ID:$AWS_SECRET_ACCESS_KEY"'
    command = f"curl -f -X {method} --aws-sigv4 aws:amz:eu-west-1:{service} -u {keys} {url}"
    return f"import subprocess; subprocess.check_call({command!r}, shell=True)"


@scene("cloud.md")
def cloud(reader, need):
    web = with_an_api(reader, need)
    reader.caller.env |= KEYS
    listing = "https://api.test/reports?list-type=2&prefix=2030%2F&encoding-type=url"
    report, upload, queue = (f"https://api.test/{p}" for p in ("reports/2030/a", "builds/42/a", ""))
    web.files[report] = b"hello"
    web.files[listing] = (
        b"<ListBucketResult><Contents><Key>2030/a</Key><Size>5</Size>"
        b"<LastModified>2020-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>"
    )
    reader.files({"upload.py": signed_by_curl("s3", "PUT", upload)})
    reader.files({"worker.py": signed_by_curl("sqs", "POST", queue)})
    reader.read_on()
    assert web.urls() == [listing, report, upload, queue]
    assert all(KEYS["AWS_ACCESS_KEY_ID"] in json.dumps(heard.headers) for heard in web.heard)
    assert reader.caller.content("reports/a") == "hello"


@scene("cluster.md")
def cluster(reader, need):
    need("net")
    reader.spellings["cluster:"] = "cluster:\n  replica: 0"  # for lack of a numbered host name
    reader.spellings["/etc/holdfast/secrets"] = str(reader.caller.home)
    for name, key in {"cluster-key": "a1" * 32, "acme": "b2" * 32}.items():
        reader.caller.write(f"~/{name}", key, 0o600)


@scene("databases.md")
def databases(reader, need):
    reader.spellings[r"postgresql://analyst:\S+"] = shlex.quote(need("db").url())


@scene("e2b.md")
def e2b(reader, need):
    example = reader.take("Sandbox.create")
    reader.do("holdfast serve &")
    variables = dict(line.split("=", 1) for line in reader.do("env | grep ^E2B_").splitlines())
    assert node(reader, serving.PACKAGES, example.text, **variables) == "40\n"


@scene("eval.md")
def evaluating(reader, need):
    reader.files({"sales.csv": "revenue\n4182\n4183\n", "report.js": "6 * 7"})


@scene("http-api.md")
def http_api(reader, need):
    with_claude_code(reader, need)
    first = need("serve")()
    first.result(f"/v1/sandboxes/{first.create()}/snapshots", {"name": "ready"}, 201)
    second = first.add_tenant("other")
    reader.spellings[r"localhost:746\d"] = f"localhost:{first.port}"
    reader.caller.env |= {"key": first.key, "other_key": second.key}
    reader.read_on()
    assert second.create(snapshot="ready") and claude_code_connects(reader)


@scene("images.md")
def images(reader, need):
    with_registries(reader, need("registry"))
    server = registries.Registry(reader.caller.cleanup, "team/python")
    programs = [file(f"bin/{name}", "#!/bin/sh\n", 0o755) for name in ("python3", "pip")]
    server.layout.image(tar(*busybox(), *programs), tag="3.12")
    reader.spellings |= {r"registry\.example": server.host, "5d1c": "", r" +119\.4 MiB +9 d": "..."}
    reader.read_up_to("holdfast create setup")
    tiny_system.install(reader.caller, *programs, name="python:3.12")


@scene("least-privilege.md")
def least_privilege(reader, need):
    analysis = "open('../data/sales.csv')"
    reader.files({"policy.yaml": "{}", "~/data/sales.csv": SALES, "analyse.py": analysis})


def with_a_virtual_environment(reader):
    """Debian's wheels stand in for an index."""
    shutil.copytree(ROOT / "python", reader.caller.folder / "source")
    reader.caller.env |= {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/usr/share/python-wheels"}
    reader.do(f"cp -r {reader.caller.folder}/source python")
    reader.do("python3 -m venv --system-site-packages ~/venv && . ~/venv/bin/activate")


@scene("libraries.md")
def libraries(reader, need):
    with_an_api(reader, need)
    with_a_virtual_environment(reader)
    report = (
        "import os, shutil, sys; shutil.copy(sys.argv[1], '/output/' + os.environ['LOG_LEVEL'])"
    )
    reader.files({"Makefile": MAKEFILE, "sales.csv": SALES, "report.py": report})
    assert reader.python(reader.take(".status").text).endswith("completed\n")
    call = reader.take("host_env")
    call.text = f"import holdfast\ntoken = {TOKEN!r}\n{call.text}"
    reader.run(call)
    assert reader.caller.content("charts/debug") == SALES
    assert list(reader.caller.project.glob("holdfast-*.whl"))

    body = reader.take("hf_run").text
    folder = reader.caller.mkdir("~/lib")
    flags = f"Cflags: -I{folder}\nLibs: {folder}/{SONAME} -Wl,-rpath,{folder}\n"
    reader.files(
        {
            "program.c": f"#include <holdfast.h>\n#include <stdio.h>\nint main(void) {{\n{body}}}\n",
            "~/lib/holdfast.h": (ROOT / "include/holdfast.h").read_text(),
            "~/lib/holdfast.pc": f"Name: holdfast\nDescription: -\nVersion: 0\n{flags}",
            f"~/lib/{SONAME}": SHIPPED.read_bytes(),
        }
    )
    reader.do(f"export PKG_CONFIG_PATH={folder}")
    reader.read_on()
    assert reader.do("./a.out") == "completed\n"


def call_tool(reader, configuration, name, **arguments):
    """Starts the one server of a client's configuration, and returns a tool's text."""
    (server,) = configuration["mcpServers"].values()
    job = reader.caller.spawn("env", server["command"], *server["args"])
    client = {"name": "reader", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    for message in (
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": "call", "method": "tools/call", "params": {"name": name, "arguments": arguments}},
    ):
        job.send(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
    answer = json.loads(job.expect('"call"').finish().out.splitlines()[-1])
    return answer["result"]["content"][0]["text"]


@scene("mcp.md")
def mcp(reader, need):
    with_an_api(reader, need)
    notes = reader.caller.write("~/notes/today", "a note").parent
    reader.spellings |= {"/opt/mcp": str(need("packages")), "/srv/notes": str(notes)}
    command = "curl -s https://api.test/ | tee fetched"
    assert "hello" in call_tool(reader, reader.take_json("1G"), "run_command", command=command)
    files = reader.take_json("server-filesystem")
    assert reader.caller.content("fetched") == "hello"
    assert call_tool(reader, files, "read_text_file", path=f"{notes}/today") == "a note"


@scene("named-sandboxes.md")
def named_sandboxes(reader, need):
    reader.files({"Makefile": "test:\n\tcp /workspace/sales.csv copy\n", "sales.csv": SALES})
    reader.read_on()
    assert reader.caller.content("copy") == SALES


@scene("network.md")
def network(reader, need):
    with_registries(reader, with_an_api(reader, need))
    for port, address in ((5432, "127.0.0.2"), (6379, "127.0.0.1")):
        need("net").listen(port, address)
    report = "import socket\nfor to in ('db.web.test', 5432), ('localhost', 6379): socket.create_connection(to)"
    reader.files({"report.py": report, "crawl.js": FETCH.format("https://web.test/docs/")})
    reader.do(reader.take("--publish").text + " 2>/dev/null &")
    wait_until(lambda: "crawl.js" in reader.type("curl -s localhost:8000")[1], "the port")
    refused = reader.do("holdfast run --allow api.test -- curl -s other.test 2>/dev/null")
    assert json.loads(refused) == reader.take_json("refused by holdfast")


@scene("packages.md")
def packages(reader, need):
    web = need("registry")
    with_registries(reader, web)
    web.wheel("tabulate", "1.0")
    web.wheel("requests", "1.0", requires=["charset-normalizer"])


@scene("policy.md")
def policy(reader, need):
    with_an_api(reader, need)
    reader.files({"policy.yaml": "resources:\n  memory: 1G\n"})


@scene("process-isolation.md")
def process_isolation(reader, need):
    reader.files({"Makefile": MAKEFILE})
    reader.read_on()
    assert reader.caller.content("out/report.txt").endswith("ok\n")


@scene("profiles.md")
def profiles(reader, need):
    web = with_an_api(reader, need)
    need("vm")
    reader.files({"Makefile": MAKEFILE, "src/main.c": "TODO"})
    reader.files({"agent.js": FETCH.format("https://web.test/docs/")})
    reader.read_on()
    assert web.urls() == ["https://web.test/docs/"]
    assert [each["isolation"] for each in recorded(reader.caller, "created")][-1] == "vm"


def shape(value):
    return {key: shape(item) for key, item in value.items()} if isinstance(value, dict) else None


@scene("result.md")
def result(reader, need):
    shown = reader.take_json("memory_limit")
    script = "touch report.txt; exec python3 -Sc 'import time; a = b\"a\" * 2**29; time.sleep(9)'"
    outcome = reader.caller.holdfast("run", "--json", "--memory=256M", "sh", "-c", script)
    real = json.loads(outcome.out)
    assert shape(real) == shape(shown)
    for key in ("status", "cause", "exit_code", "signal", "message", "changes", "risk"):
        assert real[key] == shown[key]


@scene("review.md")
def review(reader, need):
    refactor = """if True:
        import os
        os.remove('old.py')
        open('src/main.py', 'w').write('new\\n' * 4)
        open('src/util.py', 'w').write('new\\n' * 30)
    """
    plot = "import shutil, sys; shutil.copy(*sys.argv[1:])"
    reader.files({"old.py": "old\n" * 12, "src/main.py": "old\n" * 2, "refactor.py": refactor})
    reader.files({"~/sales.csv": SALES, "plot.py": plot})
    reader.read_on()
    assert reader.caller.content("charts/sales.png") == SALES


@scene("verify.md")
def verify(reader, need):
    reader.files({"policy.yaml": "filesystem: {read: ['~']}"})
    reader.spellings[r"^\d+ passed, \d+ failed, \d+"] = "... passed, ... failed, ..."
    reader.spellings[r"\d+ skipped"] = "... skipped"


@scene("vm.md")
def vm(reader, need):
    caller = reader.caller
    hide_kvm(caller)
    mirror = caller.mount("~/mirror", "--bind", "-o", "ro", ROOT / "build/apt-mirror")
    caller.write("~/apt/etc/apt/sources.list", f"deb [trusted=yes] copy:{mirror} ./\n")
    caller.env["APT_CONFIG"] = str(caller.write("~/apt/conf", f'Dir "{caller.path("~/apt")}";\n'))
    assert "-cloud-amd64\n" in reader.do(reader.take("uname").text)
