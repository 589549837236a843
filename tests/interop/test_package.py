"""The Debian package, installed into a scratch directory and never on this host."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
TOOLS = ["dpkg-shlibdeps", "systemd-sysusers", "systemd-analyze"]
UNITS = ["ringwake.service", "ringwake-tune.service"]

pytestmark = pytest.mark.skipif(
    "RINGWAKE_BIN" not in os.environ or os.geteuid() != 0 or not all(map(shutil.which, TOOLS)),
    reason=f"it needs root and {', '.join(TOOLS)}",
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    script, output = CHECKOUT / "packaging/build-deb", tmp_path_factory.mktemp("deb")
    quick = os.environ | {"DPKG_DEB_COMPRESSOR_TYPE": "none"}
    return run(script, os.environ["RINGWAKE_BIN"], output, env=quick).stdout.strip()


def dpkg(root, *arguments):
    # The scratch directory has no shell to run the scripts in, so they go by DPKG_ROOT.
    flags = [f"--root={root}", f"--log={root}/dpkg.log", "--force-script-chrootless,depends"]
    return run("dpkg", *flags, "--force-unsafe-io", *arguments).stdout


@pytest.fixture
def root(package, tmp_path):
    (tmp_path / "var/lib/dpkg").mkdir(parents=True)
    assert "systemctl enable --now ringwake" in dpkg(tmp_path, "--install", package)
    return tmp_path


def test_an_upgrade_keeps_the_configuration_and_a_purge_keeps_the_data(package, root):
    configuration, records = root / "etc/ringwake/ringwake.toml", root / "var/lib/ringwake/records"
    configuration.write_text("shards = 1\n")
    records.parent.mkdir()
    records.write_text("kept")
    saved_tuning = root / "var/lib/ringwake-tune"
    saved_tuning.mkdir()

    assert "systemctl restart ringwake" in dpkg(root, "--install", package)
    assert configuration.read_text() == "shards = 1\n"
    assert "any other data-dir, is kept" in dpkg(root, "--purge", "ringwake")
    assert not configuration.exists() and not (root / "usr/bin/ringwake").exists()
    assert records.read_text() == "kept"
    assert not saved_tuning.exists()
    assert "ringwake:x:" in (root / "etc/passwd").read_text()


def test_installing_after_a_removal_says_that_the_node_is_not_started(package, root):
    dpkg(root, "--remove", "ringwake")
    assert "No node was started" in dpkg(root, "--install", package)


def test_it_has_completions_and_the_notices_of_what_it_links(root):
    assert "doctor" in (root / "usr/share/bash-completion/completions/ringwake").read_text()
    notices = (root / "usr/share/doc/ringwake/copyright").read_text()
    assert re.search(r"^imbl \S+: MPL-2.0.*\n  source: ", notices, re.MULTILINE)
    assert "Microsoft Corporation, Daan Leijen" in notices
    assert "proptest" not in notices


def test_systemd_accepts_the_units_and_finds_the_broker_confined(root):
    analyze = ["systemd-analyze", f"--root={root}"]
    assert run(*analyze, "verify", "--recursive-errors=no", *UNITS).stderr == ""
    run(*analyze, "security", "--offline=true", "--threshold=20", UNITS[0])


def test_the_unit_s_command_becomes_ready_with_the_installed_configuration(root):
    unit = (root / "usr/lib/systemd/system/ringwake.service").read_text()
    command = re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1].split()
    command = [f"{root}{word}" if word.startswith("/") else word for word in command]
    command += [f"--data-dir={root}/data", "--listen=127.0.0.1:0", "--http-listen=127.0.0.1:0"]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.settimeout(60)
        # By a descriptor, since a socket's path may be only 107 bytes long.
        directory = os.open(root, os.O_RDONLY)
        manager.bind(f"/proc/self/fd/{directory}/notify")
        os.close(directory)
        with subprocess.Popen(command, cwd=root, env={"NOTIFY_SOCKET": "notify"}) as node:
            try:
                while b"READY=1" not in manager.recv(4096):
                    pass
            finally:
                node.terminate()
    assert node.returncode == 0
