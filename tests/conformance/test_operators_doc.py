from tools.generate.operators_doc import PAGE, render


def test_operators_page_is_fresh():
    page = PAGE.read_text()
    hint = "run: PYTHONPATH=build/python .venv/bin/python tools/generate/operators_doc.py"
    assert page == render(page), hint
