// The code check for JavaScript: a guard rail that reads a cell's tokens. The sandbox is the
// boundary.
//
// The build puts driver.js after this file. Cells share the global scope with both, so each keeps
// its names in a block, and takes its own copy of the globals that a cell might declare anew.
"use strict";
{
  const { Map, Set, process } = globalThis;
  const paths = require("node:path");

  const FINDINGS_MAX = 256;
  const DETAIL_MAX = 200;
  const LOOKAHEAD_MAX = 64; // tokens; it keeps the reading linear
  const UNKNOWN = "\u2026"; // stands for a part of a string that is only known when the code runs

  const words = (text) => text.trim().split(/\s+/);
  const byKind = (table) =>
    new Map(Object.entries(table).flatMap(([kind, names]) => words(names).map((n) => [n, kind])));

  // The lexer. A token is {type, text, start, end, line}; a bracket also has its `partner`'s index.

  const BLANK = /\s+|\/\/.*|\/\*[^]*?(?:\*\/|$)|^#!.*/y;
  const NAME = /(?:[\w$#]|[^\0-\x7f\s]|\\u\{?[\da-fA-F]+\}?){1,1024}/y;
  const PUNCTUATION = /=>|\?\.|\.\.\.|\+\+|--|[=!]==?|[^]/y;
  const ESCAPE = /\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|u\{([\da-fA-F]{1,5})\}|([^]))/g;
  const CONTROL_ESCAPES = { n: "\n", r: "\r", t: "\t", "\n": "" };
  const OPERATOR_WORDS = new Set(
    words("await case delete do else in instanceof new of return throw typeof void yield"),
  );
  const HEADER_WORDS = new Set(words("if for while with"));

  function unescaped(text) {
    return text.replace(ESCAPE, (_, byte, unit, point, other) =>
      other
        ? (CONTROL_ESCAPES[other] ?? other)
        : String.fromCodePoint(parseInt(byte ?? unit ?? point, 16)),
    );
  }

  const isMark = (token, ...marks) => token?.type === "mark" && marks.includes(token.text);
  const isName = (token, name) => token?.type === "name" && (!name || token.text === name);
  const isWord = (token, name) => isName(token, name) && !token.isProperty;

  /** Could an expression end here? That tells a division from a regular expression. */
  function endsValue(token) {
    if (token?.endsHeader) return false;
    if (token?.type === "mark") return isMark(token, ")", "]", "}", "++", "--");
    return Boolean(token) && !(isWord(token) && OPERATOR_WORDS.has(token.text));
  }

  class Lexer {
    tokens = [];
    open = []; // indices of the brackets that have yet to close
    at = 0;
    line = 1;
    unclosedLine = 0; // of the first quote that never ends

    constructor(source) {
      this.source = source;
      while (this.at < source.length) this.step();
    }

    step() {
      const first = this.source[this.at];
      const inTemplate = isMark(this.tokens[this.open.at(-1)], "${");
      let text;
      if ((text = this.match(BLANK))) this.advance(this.at + text.length);
      else if (first === '"' || first === "'") this.readString(first);
      else if (first === "`") this.readTemplate();
      else if (first === "}" && inTemplate) this.resumeTemplate();
      else if (first === "/" && !endsValue(this.tokens.at(-1))) this.readRegExp();
      else if ((text = this.match(NAME))) this.add("name", unescaped(text), this.at + text.length);
      else this.addMark((text = this.match(PUNCTUATION)), this.at + text.length);
    }

    match(pattern) {
      pattern.lastIndex = this.at;
      return pattern.exec(this.source)?.[0];
    }

    advance(end) {
      for (; this.at < end; this.at++) if (this.source[this.at] === "\n") this.line++;
    }

    add(type, text, end) {
      const isProperty = isMark(this.tokens.at(-1), ".", "?.");
      const token = { type, text, start: this.at, end, line: this.line, isProperty };
      this.tokens.push(token);
      this.advance(end);
      return token;
    }

    addMark(text, end) {
      const index = this.tokens.length;
      const token = this.add("mark", text, end);
      if (isMark(token, "(", "[", "{", "${")) this.open.push(index);
      if (isMark(token, ")", "]", "}") && this.open.length > 0) {
        token.partner = this.open.pop();
        this.tokens[token.partner].partner = index;
        const before = this.tokens[token.partner - 1];
        token.endsHeader = text === ")" && isWord(before) && HEADER_WORDS.has(before.text);
      }
    }

    /** The first place after the opening character, and outside an escape, where `stops` holds. */
    scan(stops) {
      let end = this.at + 1;
      while (end < this.source.length && !stops(this.source[end], end)) {
        end += this.source.startsWith("\\\r\n", end) ? 3 : this.source[end] === "\\" ? 2 : 1;
      }
      if (end >= this.source.length || this.source[end] === "\n") this.unclosedLine ||= this.line;
      return end;
    }

    readString(quote) {
      const end = this.scan((c) => c === quote || c === "\n");
      this.add("string", unescaped(this.source.slice(this.at + 1, end)), end + 1);
    }

    readTemplate() {
      const end = this.scan((c, at) => c === "`" || this.source.startsWith("${", at));
      const text = unescaped(this.source.slice(this.at + 1, end));
      const goesOn = this.source[end] === "$";
      this.add("string", goesOn ? text + UNKNOWN : text, goesOn ? end : end + 1);
      if (goesOn) this.addMark("${", end + 2);
    }

    resumeTemplate() {
      this.addMark("}", this.at);
      this.readTemplate();
    }

    readRegExp() {
      let inClass = false;
      const end = this.scan((c) => {
        if (c === "[" || c === "]") inClass = c === "[";
        return c === "\n" || (c === "/" && !inClass);
      });
      this.add("regexp", "", end + 1);
    }
  }

  /** The comma-separated parts within the bracket at `open`, each as [first, past the last]. */
  function partsWithin(tokens, open) {
    const close = tokens[open].partner ?? open;
    const parts = [];
    for (let at = open + 1, first = at; at <= close; at++) {
      if (at === close || isMark(tokens[at], ",")) {
        if (at > first) parts.push([first, at]);
        first = at + 1;
      } else if (tokens[at].partner > at) at = tokens[at].partner;
    }
    return parts;
  }

  /** An import declaration, as {module, bindings: [[exported name or "*", local name]], last}. */
  function importAt(tokens, start) {
    if (!isWord(tokens[start], "import")) return null;
    const bindings = [];
    for (let at = start + 1; at < Math.min(tokens.length, start + 8 * LOOKAHEAD_MAX); at++) {
      const token = tokens[at];
      if (token.type === "string") return { module: token.text, bindings, last: at };
      if (isMark(token, "{") && token.partner) {
        for (const [first, end] of partsWithin(tokens, at)) {
          bindings.push([tokens[first].text, tokens[end - 1].text]);
        }
        at = token.partner;
      } else if (isMark(token, "*")) bindings.push(["*", tokens[(at += 2)]?.text]);
      else if (isName(token) && at === start + 1) bindings.push(["default", token.text]);
      else if (!isMark(token, ",") && !isName(token, "from")) break;
    }
    return null;
  }

  // The rules.

  const DANGEROUS_MODULES = words("child_process cluster vm inspector net dgram");
  const IMPORTERS = words(`require import module.require module.createRequire()
    process.mainModule.require process.getBuiltinModule`);
  const EVALUATORS = words("eval Function");
  const GLOBALS = words(`require import module process eval Function fetch WebSocket EventSource
    child_process cluster fs path os net dgram dns tls http https http2`);
  const GLOBAL_OBJECT = /^(?:globalThis|global)\./;

  // An entry also covers the names below it, and the longest entry decides.
  const KIND_OF_CALL = byKind({
    shell: "child_process.exec child_process.execSync shelljs zx",
    process: "child_process cluster.fork execa process.execve",
    network: `fetch WebSocket EventSource net.connect net.createConnection net.createServer
      net.Socket dgram dns tls http https http2 axios got node-fetch undici ws`,
    credential: "keytar dotenv process.loadEnvFile",
    privilege: `process.setuid process.seteuid process.setgid process.setegid process.setgroups
      process.initgroups`,
    import: "process.binding process.dlopen",
  });
  const VERBS = {
    shell: "runs a shell command",
    process: "starts a process",
    network: "uses the network",
    credential: "reads credentials",
    privilege: "changes privileges",
    import: "loads native code",
  };
  const KIND_OF_PROGRAM = byKind({
    shell: "sh bash dash zsh ksh",
    network: "curl wget nc ncat socat ssh scp sftp ftp telnet",
    privilege: "sudo su doas pkexec chroot nsenter unshare setcap",
  });
  const FILE_CALL = /^(?:fs|fs-extra)\.|^process\.chdir$/;
  const TWO_PATHS = /\.(?:copy|copyFile|cp|link|move|rename|symlink)(?:Sync)?$/;
  const OWN_FOLDERS = words(`/tmp /var/tmp /workspace /output /input /dev/null /dev/zero /dev/shm
    /dev/fd /dev/stdin /dev/stdout /dev/stderr /dev/tty /dev/random /dev/urandom`);
  const FOLDER_VARIABLES = words("HOME TMPDIR HOLDFAST_INPUT HOLDFAST_OUTPUT HOLDFAST_WORKSPACE");
  const CREDENTIAL_FILES = words(`.ssh .aws .azure .gnupg .kube .netrc .npmrc .pypirc .pgpass
    .git-credentials .env .env.local .docker/config.json .config/gcloud .config/gh id_rsa id_ecdsa
    id_ed25519 etc/shadow etc/gshadow proc/self/environ`);
  const SECRET_NAME =
    /(?:^|_)(?:TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS|API_?KEY|ACCESS_KEY|PRIVATE_KEY)(?:_|$)/i;
  const SET_ID_BITS = 0o6000;

  const folders = [...OWN_FOLDERS, process.cwd(), ...FOLDER_VARIABLES.map((n) => process.env[n])];
  const bare = (module) => module.replace(/^node:/, "");
  const isWithin = (name, parents) =>
    parents.some((parent) => parent && `${name}/`.startsWith(parent.replace(/\/?$/, "/")));

  function kindOfCall(name) {
    while (name && !KIND_OF_CALL.has(name)) name = name.replace(/\.?[^.]*$/, "");
    return KIND_OF_CALL.get(name);
  }

  /** The reading of one cell. `known` has the aliases and strings of those before it. */
  class Reading {
    findings = new Set();
    line = 1;

    constructor({ tokens, unclosedLine }, denied, granted, known) {
      this.tokens = tokens;
      this.denied = denied.map(bare);
      this.folders = [...folders, ...granted];
      this.aliases = new Map(known?.aliases ?? GLOBALS.map((name) => [name, name]));
      this.strings = new Map(known?.strings);
      tokens.forEach((_, at) => this.visit(at));
      this.line = unclosedLine;
      if (unclosedLine) this.report("import", "the check cannot read past an unclosed quote");
    }

    report(kind, detail) {
      if (this.findings.size >= FINDINGS_MAX) return;
      this.findings.add(`${kind} ${this.line} ${detail.slice(0, DETAIL_MAX).replace(/\s+/g, " ")}`);
    }

    visit(at) {
      const token = this.tokens[at];
      this.line = token.line;
      const declaration = importAt(this.tokens, at);
      if (declaration) this.visitImport(declaration);
      else if (isMark(token, "=")) this.visitAssignment(at);
      else if (isWord(token) && !this.isDefinition(at)) this.visitUse(this.chainAt(at));
    }

    /** A function or method that merely has a name such as fetch. */
    isDefinition(at) {
      const next = this.tokens[at + 1];
      return isMark(next, "(") && isMark(this.tokens[next.partner + 1], "{");
    }

    visitImport({ module, bindings }) {
      this.checkModule(module);
      for (const [exported, local] of bindings) {
        const member = exported === "*" || exported === "default" ? "" : `.${exported}`;
        this.aliases.set(local, bare(module).replaceAll("/", ".") + member);
      }
    }

    visitAssignment(at) {
      const target = this.tokens[at - 1];
      const { name, end } = this.chainAt(isWord(this.tokens[at + 1], "await") ? at + 2 : at + 1);
      const alias = isMark(this.tokens[end], "(") ? "" : name;
      if (isWord(target)) {
        this.strings.set(target.text, this.textAt(at + 1));
        if (alias) this.aliases.set(target.text, alias);
        else this.aliases.delete(target.text);
      } else if (alias && isMark(target, "}") && target.partner !== undefined) {
        for (const [first] of partsWithin(this.tokens, target.partner)) {
          const member = `${alias}.${this.tokens[first].text}`;
          const local = this.tokens[isMark(this.tokens[first + 1], ":") ? first + 2 : first];
          this.aliases.set(local.text, member);
          this.checkVariable(member);
        }
      }
    }

    /** Follows `a.b["c"]` and `require("a").b`. Gives the full name, its end, and what it loads. */
    chainAt(start, depth = 0) {
      const { tokens } = this;
      const root = isWord(tokens[start]) ? tokens[start].text : "";
      let name = GLOBAL_OBJECT.test(`${root}.`) ? root : this.aliases.get(root);
      let end = start + 1;
      let module;
      while (name && end < start + LOOKAHEAD_MAX) {
        const token = tokens[end];
        if (isMark(token, ".", "?.") && isName(tokens[end + 1])) name += `.${tokens[++end].text}`;
        else if (isMark(token, "[") && token.partner) name += `.${this.textAt(end + 1, depth + 1)}`;
        else if (isMark(token, "(") && token.partner && IMPORTERS.includes(name)) {
          module = this.textAt(end + 1, depth + 1);
          name = bare(module).replaceAll("/", ".");
        } else if (isMark(token, "(") && name === "module.createRequire") name += "()";
        else if (!isMark(token, ")") || !isWord(tokens[token.partner + 1], "await")) break;
        end = Math.max(end, token.partner ?? end) + 1;
        name = name.slice(0, DETAIL_MAX).replace(GLOBAL_OBJECT, "").replace(/\.default$/, "");
      }
      return { name: name ?? "", end, module };
    }

    /** The string that starts here, with UNKNOWN for the computed parts. */
    textAt(start, depth = 0) {
      let text = "";
      for (let at = start; depth < 3 && at < start + LOOKAHEAD_MAX; at++) {
        const [part, end] = this.operandAt(at, depth);
        text += part.slice(0, 4096);
        if (isMark(this.tokens[end], ".", "?", "[", "(")) break;
        if (!isMark(this.tokens[end], "+")) return text.slice(0, 4096);
        at = end;
      }
      return text + UNKNOWN;
    }

    operandAt(at, depth) {
      const token = this.tokens[at];
      if (token?.type === "string") return [token.text, at + 1];
      const { name, end } = this.chainAt(at, depth);
      const close = isMark(this.tokens[end], "(") && this.tokens[end].partner;
      if (close && close < end + LOOKAHEAD_MAX && /^path\.(?:join|resolve)$/.test(name)) {
        const parts = partsWithin(this.tokens, end).map(([first]) => this.textAt(first, depth + 1));
        return [parts.join("/"), close + 1];
      }
      return [(isWord(token) && this.strings.get(token.text)) || UNKNOWN, end];
    }

    visitUse({ name, end, module }) {
      if (module !== undefined) this.checkModule(module);
      if (!isMark(this.tokens[end], "=")) this.checkVariable(name);
      if (!name || !isMark(this.tokens[end], "(")) return;
      const kind = kindOfCall(name);
      if (kind === "shell" || kind === "process") this.checkCommand(name, kind, end);
      else if (kind) this.report(kind, `${name} ${VERBS[kind]}`);
      else if (FILE_CALL.test(name)) this.checkFileCall(name, end);
      else if (EVALUATORS.includes(name)) {
        this.report("import", `${name} runs code that the check cannot read`);
      }
    }

    checkModule(module) {
      if (module.includes(UNKNOWN)) {
        this.report("import", "imports a module whose name is computed");
      } else if (isWithin(bare(module), this.denied)) {
        this.report("import", `imports ${module}, which the policy denies`);
      } else if (isWithin(bare(module), DANGEROUS_MODULES)) {
        this.report("import", `imports ${module}`);
      } else if (/^[./]/.test(module)) this.checkPath(module);
    }

    checkVariable(name) {
      const variable = /^process\.env\.([^.]*)/.exec(name)?.[1];
      if (SECRET_NAME.test(variable ?? "")) {
        this.report("credential", `reads the variable ${variable}`);
      }
    }

    checkCommand(name, kind, open) {
      const end = Math.min(this.tokens[open].partner ?? open, open + LOOKAHEAD_MAX);
      const inside = this.tokens.slice(open + 1, end);
      if (inside.some((t, at) => isName(t, "shell") && !isName(inside[at + 2], "false"))) {
        kind = "shell";
      }
      this.report(kind, `${name} ${VERBS[kind]}`);
      const later = inside.slice(1).filter((token) => token.type === "string");
      const command = [this.textAt(open + 1), ...later.map((token) => token.text.slice(0, 4096))];
      const [path, ...operands] = words(command.join(" ").replace(/['";]/g, " "));
      const program = paths.basename(path);
      const programKind = KIND_OF_PROGRAM.get(program);
      if (programKind) this.report(programKind, `runs ${program}`);
      operands.forEach((operand) => this.checkPath(operand));
    }

    checkFileCall(name, open) {
      const [first, second] = partsWithin(this.tokens, open).map(([at]) => at);
      if (first) this.checkPath(this.textAt(first));
      if (second && TWO_PATHS.test(name)) this.checkPath(this.textAt(second));
      if (second && name.includes("chmod")) {
        const { type, text } = this.tokens[second];
        if ((type === "string" ? parseInt(text, 8) : Number(text)) & SET_ID_BITS) {
          this.report("privilege", "chmod sets the setuid or setgid bit");
        }
      }
    }

    checkPath(path) {
      const normal = `/${paths.normalize(path)}/`;
      if (CREDENTIAL_FILES.some((name) => normal.includes(`/${name}/`))) {
        this.report("credential", `uses ${path}, which holds credentials`);
      }
      if (!path.startsWith(UNKNOWN) && !isWithin(paths.resolve(path), this.folders)) {
        this.report("file", `uses ${path}, outside the sandbox's folders`);
      }
    }
  }

  // driver.js takes this, and deletes it.
  globalThis.holdfastCheck = { Lexer, Reading, endsValue, importAt, isMark, isWord };
}
