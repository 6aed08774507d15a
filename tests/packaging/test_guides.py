import re

import pytest


@pytest.mark.parametrize("guide", ["c", "cpp", "custom-operators", "dask", "python", "streaming"])
def test_code_in_a_guide_is_from_an_example_that_runs(root, guide):
    sources = [path for path in root.glob("examples/*") if path.suffix in (".c", ".cpp", ".py")]
    examples = " ".join(word for path in sources for word in path.read_text().split())
    page = (root / "docs" / f"{guide}.md").read_text()
    blocks = re.findall(r"```(?:c|cpp|python)\n(.*?)```", page, re.DOTALL)
    assert blocks
    for block in blocks:
        assert " ".join(block.split()) in examples
