// Runs evalgate on the runner itself. It is a Node action, since no `run:` step gets the token that uploads artifacts.
import { spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

const INCONCLUSIVE = 3;
const root = dirname(dirname(fileURLToPath(import.meta.url)));
const lock = join(root, "requirements", "runtime.txt");
const temporary = process.env.RUNNER_TEMP || tmpdir();
// Until the fork guards have spoken, nothing in the workspace may be read, and the job's pip must not be redirected.
const withheld = /^(INPUT_|ACTIONS_|PYTHON|PIP_(TARGET|PREFIX|USER|ROOT|CONSTRAINT|REQUIREMENT|EDITABLE)$)/;
const apart = { cwd: temporary, env: Object.fromEntries(Object.entries(process.env).filter(([name]) => !withheld.test(name))) };
// Where pip may not write to the system's packages, it uses the user's. Those come first, unless a venv shuts them out.
const DESCRIBE = `
import json, platform, site, sys
own = [site.getusersitepackages()] if sys.base_prefix in site.PREFIXES else []
print(json.dumps([sys.version_info[:2], own + site.getsitepackages(), [sys.platform, platform.machine()]]))`;

let child;
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => child?.kill(signal));

function run(command, words, options) {
  return new Promise((resolve) => {
    child = spawn(command, words, { stdio: ["ignore", "inherit", "inherit"], ...options });
    child.on("error", () => resolve(INCONCLUSIVE));
    child.on("exit", (code, signal) => resolve(signal in constants.signals ? INCONCLUSIVE : code));
  });
}

function fail(message) {
  console.log(`::error::${message}`);
  process.exit(INCONCLUSIVE);
}

function describe(python) {
  const env = { ...apart.env, PYTHONUSERBASE: process.env.PYTHONUSERBASE }; // with -I, it is named and not read
  const { status, stdout } = spawnSync(python, ["-I", "-c", DESCRIBE], { ...apart, env, encoding: "utf8" });
  const [[major, minor], packages, machine] = status === 0 ? JSON.parse(stdout) : [[0, 0], [], []];
  return { python, packages, machine: machine.join(" "), version: `${major}.${minor}`, fits: major === 3 && minor >= 11 };
}

function* interpreters() {
  yield* ["python3", "python3.13", "python3.12", "python3.11"];
  const cached = join(process.env.RUNNER_TOOL_CACHE ?? temporary, "Python");
  for (const version of existsSync(cached) ? readdirSync(cached) : []) yield join(cached, version, process.arch, "bin", "python3");
}

function choose() {
  for (const python of interpreters()) {
    const found = describe(python);
    if (found.fits) return found;
  }
  return fail("evalgate needs Python 3.11 or later on the runner. Add a step with `actions/setup-python` before this one.");
}

async function install(base) {
  const key = createHash("sha256").update(readFileSync(lock)).update(JSON.stringify([root, base])).digest("hex");
  const folder = join(temporary, `evalgate-${key.slice(0, 12)}`);
  const python = join(folder, "bin", "python");
  const ready = join(folder, "ready");
  if (existsSync(ready)) return python;
  const pip = ["-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile", "--only-binary", ":all:"];
  const failed = (await run(base.python, ["-I", "-m", "venv", "--clear", folder], apart)) || (await run(python, [...pip, "--require-hashes", "-r", lock], apart));
  if (failed) fail("evalgate's own packages could not be installed. The lines above say why.");
  cpSync(join(root, "evalgate"), join(describe(python).packages[0], "evalgate"), { recursive: true });
  writeFileSync(ready, "");
  return python;
}

if (process.platform === "win32") fail("This action needs a Linux or macOS runner.");
const base = choose();
if (base.machine === "darwin x86_64") {
  fail("This action cannot run on an Intel Mac, for which its `cryptography` package is not built. Use a Linux or an Apple silicon runner.");
}
const python = await install(base);
// Evals in Python run in evalgate's process, and can import the job's packages only if those are for the same Python.
const job = describe("python3");
const env = { ...process.env, EVALGATE_ON_RUNNER: "1", EVALGATE_JOB_PACKAGES: job.version === base.version ? job.packages.join(":") : "" };
process.exit(await run(python, ["-I", "-u", join(root, "entrypoint.py")], { env }));
