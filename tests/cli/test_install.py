import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest

from support.programs import need


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_does_its_main_job(source, tmp_path, pytestconfig):
    git, clone, target = need("git"), tmp_path / "clone", tmp_path / "an environment"
    built = shutil.ignore_patterns("__pycache__", "node_modules")
    for name in ("dsh_acp", "providers", "tools", "editors"):
        shutil.copytree(pytestconfig.rootpath / name, clone / name, ignore=built)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(pytestconfig.rootpath / name, clone)
    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-build-isolation", "--no-index"]
    if source == "git":
        for step in (["init"], ["add", "."], ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-mt"]):
            subprocess.run([git, *step], cwd=clone, check=True, capture_output=True)
    wanted = f"git+{clone.as_uri()}" if source == "git" else str(clone)
    subprocess.run([*pip, "wheel", *offline, "--wheel-dir", tmp_path, wanted], check=True)
    venv.create(target)
    subprocess.run([*pip, "--python", target / "bin/python", "install", *offline, *tmp_path.glob("*.whl")], check=True)
    (packages,) = target.glob("lib/*/site-packages")
    assert {each.name for each in packages.iterdir() if not each.suffix} == {"dsh_acp", "dsh_providers", "dsh_tools"}
    # The dependencies are borrowed. Python reads no .pth file there, so the checkout stays out of reach.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    env = {"PATH": f"{target}/bin:/usr/bin:/bin", "HOME": str(tmp_path)}
    assert "The test passes now." in subprocess.check_output(["dsh-acp", "demo"], env=env, cwd=tmp_path, text=True)
    subprocess.run(["dsh", "setup", "nvim"], env=env, check=True, stdin=subprocess.DEVNULL)
    assert (tmp_path / ".local/share/nvim/site/plugin/dsh.lua").exists()
