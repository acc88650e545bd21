import shutil
import subprocess

import pytest

from conftest import BINARY

# Each prints what Tab would offer after $LINE. zsh completes only at a terminal, so its two builtins are replaced.
SHELLS = {
    "bash": 'source <("$EAVES" completion bash); read -ra COMP_WORDS <<<"$LINE"; '
    'COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _eaves; echo "${COMPREPLY[@]}"',
    "zsh": 'compdef() {}; compadd() { shift ${@[(i)--]}; echo $@ }; source <("$EAVES" completion zsh); '
    "words=(${=LINE}); CURRENT=$#words; _eaves",
    "fish": '"$EAVES" completion fish | source; complete --do-complete "$LINE"',
}


@pytest.mark.parametrize("shell", SHELLS)
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("ex", "exec explain extract"),
        ("build model.onnx --tact", "--tactics-from"),
        ("run model.onnx --device c", "cpu cuda"),
        ("exec --load", "--loadEngine= --loadInputs="),
    ],
)
def test_completion(tmp_path, shell, line, offered):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (tmp_path / "eaves").symlink_to(BINARY)
    variables = {"EAVES": tmp_path / "eaves", "LINE": f"{tmp_path}/eaves {line}", "HOME": tmp_path}
    output = subprocess.check_output([shutil.which(shell), "-c", SHELLS[shell]], cwd=tmp_path, env=variables, text=True)
    assert sorted(output.split()) == offered.split()


def test_files_are_left_to_the_shell_and_an_unknown_shell_is_refused(eaves):
    assert eaves.call("completion", "--", "run", "mod").stdout == ""
    assert "bash, zsh or fish" in eaves.call("completion", "tcsh", status=2).stderr
