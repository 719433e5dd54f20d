"""One small application in each language that signs in with WorkloadIdentityCredential, and what it needs."""

import os
import shutil
import sysconfig
from pathlib import Path

from azure.identity import WorkloadIdentityCredential

from support import ROOT, images, manifests
from support.process import run

SDK = ROOT / "tests/sdk"
LANGUAGES = ["python", "javascript", "go"]
SCRIPTS = {"python": SDK / "python/passwordless.py", "javascript": SDK / "javascript/passwordless.cjs"}
# azure-identity and what it needs, which the example app's Python lacks.
IDENTITY_PACKAGES = ["azure/identity", "msal", "msal_extensions", "jwt", "cryptography", "_cffi_backend*"]


def account(name):
    return {"serviceAccount": {"name": name}}


def credential_of(secret):
    return WorkloadIdentityCredential(
        authority=(secret / "authorityHost").read_text(),
        tenant_id=(secret / "tenantId").read_text(),
        client_id=(secret / "clientId").read_text(),
        token_file_path=str(secret / "token"),
        connection_verify=str(secret / "ca.crt"),
    )


def objects(language):
    """A topic, a subscription and a service account of the language's name. One Secret is enough for both roles."""
    return [
        manifests.topic(language),
        manifests.subscription(language, language, name="all"),
        manifests.role(language, f"Topic/{language}", "Sender", principal=account(language)),
        manifests.role(f"{language}-reads", f"Subscription/{language}", "Receiver", principal=account(language)),
    ]


def assert_received(output):
    assert output.splitlines()[:3] == ["counted 1", "peeked hello", "received hello"], output


def assert_closed(output):
    assert "'Listen' claim(s) are required" in output.partition("\nclosed:")[2], output


def build_go(program):
    run("go", "build", "-o", program, "./passwordless", cwd=SDK / "go", timeout=420)
    return program


def command(language, folder):
    if language == "go":
        return [build_go(folder / "app")]
    return ["python" if language == "python" else "node", SCRIPTS[language]]


def fill_image(language, root, cache):
    """Puts the application and its runtime under `root`, and returns its command there."""
    root.mkdir()
    if language == "go":
        build_go(root / "app")
        return ["/app"]
    script = Path(shutil.copy(SCRIPTS[language], root)).name
    if language == "python":
        images.copy_python(cache / "app_python", root)
        installed = Path(sysconfig.get_path("purelib"))
        [packages] = root.glob("usr/local/lib/python3.??/site-packages")
        found = [path.relative_to(installed) for name in IDENTITY_PACKAGES for path in installed.glob(name)]
        run("cp", "--recursive", "--parents", *found, packages, cwd=installed)
        images.copy_system_libraries(list(installed.glob("cryptography/**/*.so")), root)
        return ["/usr/local/bin/python", f"/{script}"]
    node = shutil.which("node")
    shutil.copytree(os.environ["NODE_PATH"], root / "node_modules", ignore=shutil.ignore_patterns("*.map", "*.ts"))
    (root / "usr/local/bin").mkdir(parents=True)
    shutil.copy(node, root / "usr/local/bin")
    images.copy_system_libraries([node], root)
    images.copy_own_libraries(Path(node), root)
    return ["/usr/local/bin/node", f"/{script}"]
