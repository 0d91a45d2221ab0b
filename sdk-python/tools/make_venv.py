"""Makes sdk-python/dist/venv, with the pinned tools and the SDK, unless it is up to date."""

import subprocess
import venv
from pathlib import Path

sdk = Path(__file__).resolve().parent.parent
folder = sdk / "dist" / "venv"
requirements = sdk / "requirements-dev.txt"
wanted = f"{sdk}\n{requirements.read_text()}{(sdk / 'pyproject.toml').read_text()}"
record = folder / ".installed"

if not record.exists() or record.read_text() != wanted:
    venv.create(folder, clear=True, symlinks=True, with_pip=True)
    pip = [str(folder / "bin" / "python"), "-m", "pip", "--disable-pip-version-check"]
    subprocess.run([*pip, "install", "-q", "-r", requirements, "-e", sdk], check=True)
    record.write_text(wanted)
