"""The wheel holds all that the package needs outside a checkout."""

import shutil
import zipfile

from guest import PRELUDE, REPOSITORY, run, script


def test_the_wheel_runs_elsewhere(direct, tmp_path):
    run(["-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], {}, cwd=REPOSITORY)
    (wheel,) = tmp_path.glob("*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
    package, sources = tmp_path / "site/batched_linalg", REPOSITORY / "julia"
    assert (package / "py.typed").exists() and (package / "juliapkg.json").exists()
    assert list(tmp_path.glob("site/*.dist-info/licenses/LICENSE"))
    for path in [
        sources / "Project.toml",
        *sources.glob("src/**/*.*"),
        *sources.glob("ext/**/*.*"),
    ]:
        assert (package / "julia" / path.relative_to(sources)).read_bytes() == path.read_bytes()

    # The sources are equal, so a link changes nothing but spares compiling them again.
    shutil.rmtree(package / "julia")
    (package / "julia").symlink_to(sources)
    variables = {**direct, "PYTHONPATH": package.parent}
    result = run(script(PRELUDE, "work(); print(bl.__file__)"), variables, cwd=tmp_path)
    assert result.stdout == f"{package / '__init__.py'}\n"
