"""No secret leaves the user's folder. Every decoy is built here, at run time."""

import base64
import io
import json
import random
import string
import zipfile

import pytest

from fixloop.config import ImportSettings, MineSettings, MutateSettings, Overrides
from fixloop.data_gen.injection.mutate import mutate
from fixloop.data_gen.project.sources import copy_project
from fixloop.data_gen.real.formats.export import export_rows
from fixloop.data_gen.real.formats.importing import import_any
from fixloop.data_gen.real.mining.mine import mine
from fixloop.data_gen.sets.check import check
from fixloop.data_gen.sets.impossible import make_impossible
from fixloop.data_gen.sets.stored_secrets import stored_secrets
from fixloop.errors import BadInput
from fixloop.source.git import open_repository
from fixloop.source.patch import diff
from fixloop.source.secrets import Redactor
from fixloop.source.secrets.past import MESSAGES, redact_history
from fixloop.source.tree import File
from fixloop.storage.store import Manifest, write_record
from fixloop.tasks.history import save_history
from fixloop.tasks.taskset import TaskSet
from support.calc import LOCK, tree_of
from support.projects import write
from support.repositories import AT_HAND, commit, git


def decoy(seed, length=36, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(seed).choices(alphabet, k=length))


V, W, X = decoy(1), decoy(2), decoy(3)
WEAK = decoy(4, 5, string.ascii_lowercase) + "24!"
WORD = decoy(5, 12, string.ascii_lowercase)
BODY = [decoy(seed, 64) for seed in range(10, 30)]
PEM = "\n".join(["-----BEGIN RSA PRIVATE" + " KEY-----", *BODY, "-----END RSA PRIVATE KEY-----\n"])


def redacted(files):
    screen = Redactor()
    screen.learn_trees(files)
    return screen.tree(files), screen.withheld


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".env", f"ANYTHING={WORD}\n"),
        (".env", "TOKEN=hunter2\n"),
        (".envrc", f"export DATABASE_PASSWORD={V}\n"),
        ("deploy/prod.env", f"STRIPE={V}\n"),
        (".pypirc", f"[pypi]\npassword = {WORD}\n"),
        (".netrc", f"machine example.invalid login me password {WORD}\n"),
        (".pgpass", f"db:5432:app:me:{WORD}\n"),
        ("credentials.json", f'{{"api_key": "", "other": "{WORD}"}}'),
        ("secrets.yaml", f"passwords:\n  - {WORD}\n"),
        (".aws/config", f"[default]\nsession = {WORD}\n"),
        ("secrets/db", WORD),
        (".env.test", f"DEBUG=1\nDB={WORD}\n"),
        ("github_token.txt", V),
        (".envs/.production/.postgres", f"POSTGRES_PASSWORD={WORD}\n"),
        ("certs/server.pem", PEM),
        ("tests/client.p12", "\0\1"),
    ],
)
def test_a_file_of_credentials_is_left_out(path, text):
    assert redacted(tree_of({path: text})) == ({}, {path})


@pytest.mark.parametrize(
    ("path", "form", "value"),
    [
        ("app/settings.py", 'SECRET_KEY = "@"\n', V),
        ("app/settings.py", 'DATABASES = {"PASSWORD": "@"}\n', WORD),
        ("app/settings.py", 'key = os.getenv("STRIPE_KEY", "@")\n', V),
        ("app/settings.py", 'db_password: SecretStr = SecretStr("@")\n', WEAK),
        ("app/client.py", 'headers = {"Authorization": "Bearer @"}\n', V),
        ("app/client.py", 'connect("ghp_@")\n', V),
        ("app/client.py", f"KEY = {PEM!r}\n".replace(BODY[3], "@"), BODY[3]),
        ("tests/conftest.py", 'os.environ["API_TOKEN"] = "@"\n', V),
        ("tests/.env", "DB_PASSWORD=@\n", WEAK),
        (".env.example", "API_KEY=@\n", V),
        (".github/workflows/ci.yml", "env:\n  DB_PASSWORD: @\n", f"{WORD};{WORD}"),
        ("k8s/app.yaml", "- name: API_TOKEN\n  value: @\n", V),
        ("k8s/app.yaml", "data: @\n", base64.b64encode(f"x ghp_{V} ".encode()).decode()),
        ("config.json", '{"password": "@"}', WORD),
        ("Dockerfile", "ENV NPM_TOKEN @\n", V),
        ("pyproject.toml", 'url = "https://me:@@pypi.corp.invalid/simple"\n', WORD),
        ("uv.lock", 'git = "https://@@git.corp.invalid/a.git"\n', V),
        ("app/db.py", 'connect("host=db password=@ dbname=app")\n', WEAK),
        ("app/db.py", 'connect(host="db", password="@")\n', WORD),
        ("app/db.py", 'password = os.environ.get("DB_PASSWORD") or "@"\n', WEAK),
        ("app/db.py", 'password: str = Field(default="@")\n', WEAK),
        ("app/db.py", 'parser.add_argument("--password", default="@")\n', WEAK),
        ("app/db.py", 'DB_PASSWORD_PROD = "@"\n', WEAK),
        ("app/client.py", 'get(url, auth=("svc", "@"))\n', WEAK),
        ("app/client.py", 'cipher = Fernet(b"@")\n', V),
        ("app/client.py", 'stripe_key = """@"""\n', V),
        ("app/client.py", 'API_KEYS = ["@"]\n', V),
        ("app/secrets.py", 'STRIPE = "@"\n', V),
        ("init.sql", "CREATE USER app WITH PASSWORD '@';\n", WEAK),
        ("deploy.sh", "mysql -u root -p@ app\n", WEAK),
        ("k8s/db.yaml", "kind: Secret\ndata:\n  db: @\n", WORD),
        ("config/prod.json", '{"password": "@"}', WORD),
        ("tests/.env", "STRIPE=@\n", V),
        ("tests/.netrc", "machine db login me password @\n", WEAK),
        ("tests/cassettes/a.yaml", "Authorization:\n- Bearer @\n", V),
        ("tests/conftest.py", 'URL = "postgresql://app:@@db.corp.invalid/app"\n', WEAK),
        ("README.md", "export DB_PASSWORD=@\n", WEAK),
        ("README.md", "curl https://api.corp.invalid/?token=@&page=2\n", V),
        ("a.ipynb", '"api_key = \\"@\\"\\n"', V),
    ],
)
def test_a_value_is_masked_in_a_file_that_stays(path, form, value):
    text = form.replace("@", value, 1)
    tree, withheld = redacted(tree_of({path: text}))
    masked = tree[path].text
    assert withheld == {path}
    assert value not in masked
    assert masked[:5] == text[:5]
    assert masked.count("\n") == text.count("\n")
    if path.endswith(".py"):
        compile(masked, path, "exec")
    assert redacted(tree) == (tree, set())


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".env", "# Fill these in.\nAPI_KEY=\nDB_PASSWORD=${DB_PASSWORD}\n"),
        (".env.example", "PORT=8000\nAPI_KEY=your-api-key-here\nDB_PASSWORD=changeme\n"),
        ("credentials.json", '{"client_id": "", "client_secret": "<secret>"}'),
        ("tests/fixtures/credentials.json", '{"user": "ann", "password": "s3cretpw1"}'),
        ("tests/test_login.py", 'login("ann", password="Passw0rd!x")\n'),
        ("app/secrets.py", 'password = os.environ["DB_PASSWORD"]\ntoken = lib.X509AuthV2Token\n'),
        ("app/words.py", "WORDS = (\n    'PASSWORD',\n    'PLACING',\n)\nTOKEN = r'[a-z0-9]+'\n"),
        ("app/secrets.py", f'ALPHABET = "{string.ascii_letters}{string.digits}"\n'),
        ("app/urls.py", 'RESET_PASSWORD = "auth.reset"\nconnect("db", password=sha256hash)\n'),
        ("app/keys.py", f'public_key = "{V}"\nsort_key = "created_at"\n'),
        ("chart/templates/secret.yaml", "kind: Secret\ndata:\n  password: {{ .Values.db }}\n"),
        ("k8s/app.yaml", "kind: Secret\n---\nkind: ConfigMap\ndata:\n  region: eu-west-1\n"),
        (".env.test", "DEBUG=1\nDATABASE_URL=sqlite://\nFLASK_APP=app.main\n"),
        ("secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\ndata:\n  a: <a>\n"),
        ("locale/de.json", '{"password": "Kennwort"}'),
        ("ci.yml", "PASSWORD: postgres\nAPI_TOKEN: ${{ secrets.TOKEN }}\n"),
        ("uv.lock", f'hash = "sha256:{decoy(6, 64, "0123456789abcdef")}"\n'),
        ("ca.pem", PEM.replace("RSA PRIVATE KEY", "CERTIFICATE")),
        ("tests/broken.zip", "PK\3\4\0"),
    ],
)
def test_an_innocent_file_stays(path, text):
    assert redacted(tree_of({path: text})) == (tree_of({path: text}), set())


def test_a_value_is_followed_into_other_files():
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("app/.env", f"NAME={WORD}\n")
    files = tree_of({"local.txt": f"A={W}\n", "prod.env": f"A={V}\n", "log": f"{V} {W}"}) | {
        ".env": File(b"local.txt", "120000"),
        "wide.txt": File(f"é {V}".encode("utf-16")),
        "app.db": File(f"\0{V}".encode()),
        "backup.zip": File(packed.getvalue()),
    }
    tree, withheld = redacted(files)
    assert withheld == {*files}
    assert [*tree] == ["log", "wide.txt"]
    first, second = tree["log"].text.split()
    assert len({first, second, V, W}) == 4
    assert tree["wide.txt"].data.decode("utf-16") == f"é {first}"


def test_a_password_that_names_the_package_breaks_no_import():
    files = tree_of({".env": "DB_PASSWORD=oauth2app\n", "oauth2app/a.py": "import oauth2app\n"})
    assert redacted(files)[1] == {".env"}


@pytest.mark.parametrize("seed", range(5))
def test_unmasking_gives_back_the_users_bytes(tmp_path, seed):
    keys = [decoy(seed), decoy(seed, 32, "0123456789abcdef"), decoy(seed + 9, 43) + "=", WEAK]
    source = "".join(f'API_KEY = "{key}"\n' for key in keys) + "MASKED1x = 1\n"
    copy = copy_project(write(tmp_path, {"a.py": source, ".env": f"A={V}"}))
    masked = copy.tree["a.py"].text
    assert not any(key in masked + copy.mask_text(f"It says {key}.") for key in keys)
    assert len(bytes.fromhex(masked.split('"')[3])) == 16
    assert copy.unmask(tree_of({"a.py": masked + "x\n"})) == tree_of({"a.py": source + "x\n"})
    with pytest.raises(BadInput, match="changes a masked secret"):
        copy.unmask(tree_of({"a.py": masked.replace("xxxxx", "x")}))
    with pytest.raises(BadInput, match="withheld"):
        copy.unmask(tree_of({".env": ""}))


def test_every_ignore_rule_holds(tmp_path, monkeypatch):
    write(tmp_path, {"config": f"[core]\nexcludesFile = {tmp_path}/all\n", "all": "*.global\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    names = ["a.py", "a.global", "a.own", "new/a.own", "inner/a.py", "inner/a.deep"]
    top = write(tmp_path / "top", dict.fromkeys(names, "") | {".gitignore": "*.own\n.env\n"})
    write(top, {".env": f"A={V}\n", "notes.txt": V, "inner/.gitignore": ""})
    git(top / "inner", "init", "--quiet")
    write(top, {"inner/.git/info/exclude": "*.deep\n"})
    wanted = [".gitignore", "a.py", "inner/.gitignore", "inner/a.py", "notes.txt"]
    for _ in ("as a plain folder", "as a checkout"):
        copy = copy_project(top)
        assert ([*copy.tree], copy.withheld) == (wanted, (".env", "notes.txt"))
        git(top, "init", "--quiet")
    kept = copy_project(top, [".env", "new/a.own"])
    assert {*kept.tree} - {*wanted} == {".env", "new/a.own"}
    assert V in kept.tree[".env"].text
    with pytest.raises(BadInput, match="names no file"):
        copy_project(top, ["nothing"])
    (top / "new/.gitignore").symlink_to(".gitignore")
    with pytest.raises(BadInput, match="Cannot tell which files git ignores"):
        copy_project(top)


def test_a_subfolder_is_masked_by_its_repositorys_credentials(tmp_path):
    write(tmp_path, {".env": f"A={V}\n", "services/api/notes.txt": V})
    git(tmp_path, "init", "--quiet")
    copy = copy_project(tmp_path / "services/api")
    assert copy.withheld == ("notes.txt",) and V not in copy.tree["notes.txt"].text


SETTINGS = f'API_KEY = "{X}"\n'
BUGGY = SETTINGS + "\n\ndef area(width, height):\n    return width + height\n"
FIXED = BUGGY.replace("+", "*")
TEST = f'import shapes\n\n\ndef test_key():\n    assert shapes.API_KEY == "{X}"\n'
HIDDEN = "import shapes\n\n\ndef test_area():\n    assert shapes.area(2, 3) == 6\n"
PROJECT = {"shapes.py": BUGGY, "tests/test_key.py": TEST, ".env": f"A={V}\n"}


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clones") / "shapes"
    commit(folder, "Start", {"README": "Shapes\n"})
    commit(folder, "Add the code", PROJECT | {"deploy/prod.env": f"B={W}\n"})
    git(folder, "tag", "--annotate", "--message", f"Uses {W}", "v1")
    git(folder, "rm", "--quiet", "deploy/prod.env")
    commit(folder, f"Stop using {W}", {})
    commit(folder, "Fix the area", {"shapes.py": FIXED, "tests/test_area.py": HIDDEN})
    return folder


def assert_clean(text):
    assert "def area" in text
    assert not any(value in text for value in (V, W, X))


def objects_of(folder):
    store = open_repository(str(folder))
    store.run("fsck", "--strict")
    return store.run("cat-file", "--batch-all-objects", "--batch").decode(errors="replace")


def test_mining_rewrites_the_history(clone, tmp_path):
    tasks = mine(str(clone), tmp_path / "tasks", MineSettings(count=1, environment=AT_HAND))
    (entry,) = tasks.entries.values()
    withheld = [MESSAGES, ".env", "deploy/prod.env", "shapes.py", "tests/test_key.py"]
    assert tasks.listing()["withheld"] == withheld
    assert entry.origin.fix_commit == git(clone, "rev-parse", "HEAD")
    assert tasks.key(entry.id).pass_to_pass == ("tests/test_key.py::test_key",)
    store = tasks.checkout(entry.id, tree := tmp_path / "tree").history.store
    assert_clean(objects_of(store) + entry.model_dump_json())
    assert git(tree, "status", "--short") == ""
    assert git(tree, "describe").startswith("v1-1-")
    assert git(tree, "rev-parse", "HEAD~2") == git(clone, "rev-parse", "HEAD~3")
    assert export_rows(tasks, tmp_path / "rows.jsonl", tmp_path / "repos") == 1
    assert stored_secrets(tasks) == {entry.id: []}

    # As an earlier release stored it.
    save_history(open_repository(str(clone)), [git(clone, "rev-parse", "HEAD~1")], store)
    assert "deploy/prod.env, in the history" in stored_secrets(tasks)[entry.id]


def test_a_shallow_history_is_rewritten(clone, tmp_path):
    git(tmp_path, "clone", "--quiet", "--depth", "2", clone.as_uri(), "short")
    head = git(clone, "rev-parse", "HEAD")
    past = redact_history(open_repository(str(tmp_path / "short")), [head], (), tmp_path / "past")
    save_history(past.repository, [past.id_of(head)], tmp_path / "store")
    stored = objects_of(tmp_path / "store")
    assert "def area" in stored
    assert V not in stored and X not in stored


@pytest.mark.parametrize("kind", ["folder", "row"])
def test_importing_follows_the_same_rule(clone, tmp_path, kind):
    fix = diff(tree_of({"shapes.py": BUGGY}), tree_of({"shapes.py": FIXED}))
    hidden, issue = {"tests/test_area.py": HIDDEN}, f"With the key {X}, the area is wrong."
    if kind == "folder":
        source = write(tmp_path / "task", {"fix.patch": fix, "issue.md": issue})
        write(source / "repo", PROJECT)
        write(source / "hidden", hidden)
    else:
        row = {
            "instance_id": "task",
            "repo": "acme/shapes",
            "base_commit": git(clone, "rev-parse", "HEAD~1"),
            "problem_statement": issue,
            "patch": fix,
            "test_patch": diff({}, tree_of(hidden)),
            "FAIL_TO_PASS": ["tests/test_area.py::test_area"],
            "PASS_TO_PASS": [],
        }
        source = write(tmp_path, {"rows.jsonl": json.dumps(row)}) / "rows.jsonl"
    settings = ImportSettings(repo=str(clone), history=True, environment=AT_HAND)
    tasks = import_any(str(source), tmp_path / "tasks", settings)
    task = tasks.task("task")
    assert {".env", "shapes.py"} <= {*tasks.listing()["withheld"]}
    assert_clean(f"{task} {tasks.key('task')}")
    if kind == "row":
        assert_clean(objects_of(task.history.store))


def test_check_finds_a_secret_unless_it_was_kept(clone, tmp_path):
    settings = MutateSettings(sources=(str(clone),), count=1, keep=(".env",))
    tasks = mutate(settings, tmp_path)
    (name,) = tasks.entries
    assert tasks.listing()["withheld"] == ["shapes.py", "tests/test_key.py"]
    assert V in tasks.task(name).tree[".env"].text
    assert stored_secrets(tasks) == {name: []}

    make_impossible(tasks, tmp_path.with_name("variants"))
    assert [*stored_secrets(TaskSet(tmp_path.with_name("variants"))).values()] == [[]]

    # An earlier release copied such a file unasked.
    manifest = Manifest.model_validate_json((tmp_path / "fixloop.json").read_bytes())
    write_record(tmp_path / "fixloop.json", manifest.model_copy(update={"result": {"tasks": 1}}))
    (checked,) = check(TaskSet(tmp_path))
    assert [(found.kind, found.where) for found in checked.findings] == [("secret", ".env")]


def test_a_login_in_a_rows_lock_is_not_stored(clone, tmp_path):
    # The marker is false, so nothing is fetched.
    line = "lib @ https://{}pypi.corp.invalid/lib-1.0-py3-none-any.whl ; python_version < '3'"
    requirements = (*LOCK.requirements, line.format(f"me:{V}@"))
    row = {
        "instance_id": "task",
        "repo": "acme/shapes",
        "base_commit": git(clone, "rev-parse", "HEAD~1"),
        "problem_statement": "The area is wrong.",
        "patch": diff(tree_of({"shapes.py": BUGGY}), tree_of({"shapes.py": FIXED})),
        "test_patch": diff({}, tree_of({"tests/test_area.py": HIDDEN})),
        "FAIL_TO_PASS": ["tests/test_area.py::test_area"],
        "PASS_TO_PASS": [],
        "fixloop": LOCK.model_copy(update={"requirements": requirements}).model_dump_json(),
    }
    source = write(tmp_path, {"rows.jsonl": json.dumps(row)}) / "rows.jsonl"
    tasks = import_any(str(source), tmp_path / "tasks", ImportSettings(repo=str(clone)))
    assert tasks.task("task").environment.requirements[-1] == line.format("")


def test_settings_without_keep_are_stored_as_before():
    assert "keep" not in Overrides().model_dump()
